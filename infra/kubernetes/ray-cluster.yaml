# A standing cluster for `panoworld submit --address http://panoworld-head-svc:8265`.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: panoworld
spec:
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
