# The output of the `panoworld schedule --kubernetes` command in docs/operations.md.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: panoworld-refresh
spec:
  schedule: 0 3 * * *
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: panoworld
            image: panoworld:0.1.0
            command:
            - panoworld
            args:
            - submit
            - refresh
            - --address=http://panoworld-head-svc:8265
            - --follow
            - --workspace=s3://panoworld/workspace
            - --set=steps.footage.source=s3://panoworld/raw
            envFrom:
            - secretRef:
                name: panoworld
            env:
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef:
                  name: panoworld-ray
                  key: auth_token
