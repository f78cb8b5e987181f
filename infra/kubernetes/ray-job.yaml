# The paper's training on a cluster of its own, which ends with it. A retry resumes from the workspace.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: panoworld-paper
spec:
  entrypoint: >-
    panoworld run paper --workspace=s3://panoworld/workspace --set=steps.footage.source=s3://panoworld/raw
    --set=cluster.cpus_per_worker=8 --set=cluster.wait_seconds=1800
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: panoworld-ray}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # it runs the drivers, and no tasks
      template:
        spec:
          containers:
            - name: ray-head
              image: panoworld:0.1.0
              envFrom: [{secretRef: {name: panoworld}}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: panoworld:0.1.0
                envFrom: [{secretRef: {name: panoworld}}]
                resources:
                  limits: {cpu: "16", memory: 32Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: ray-worker
                image: panoworld:0.1.0
                envFrom: [{secretRef: {name: panoworld}}]
                resources:
                  limits: {cpu: "12", memory: 64Gi, ephemeral-storage: 150Gi, nvidia.com/gpu: "1"}
