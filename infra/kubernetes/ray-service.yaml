# The endpoint, at http://panoworld-api-serve-svc:8000. It follows the alias, so a promotion needs no rollout.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: panoworld-api
spec:
  serveConfigV2: |
    applications:
      - name: panoworld
        import_path: panoworld_actors.serving.application:from_arguments
        args:
          model: models:/panoworld@champion
          workspace: s3://panoworld/serving
          settings: {host: 0.0.0.0, device: cuda, precision: bf16, min_replicas: 1, max_replicas: 4}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: panoworld-ray}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # no replica runs on it
      template:
        spec:
          containers:
            - name: ray-head
              image: panoworld:0.1.0
              envFrom: [{secretRef: {name: panoworld}}]
              resources:
                limits: {cpu: "4", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: panoworld:0.1.0
                envFrom: [{secretRef: {name: panoworld}}]
                resources:
                  limits: {cpu: "4", memory: 8Gi}
      - groupName: gpu
        replicas: 1
        minReplicas: 1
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
                  limits: {cpu: "8", memory: 64Gi, ephemeral-storage: 150Gi, nvidia.com/gpu: "1"}
