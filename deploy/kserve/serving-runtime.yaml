# Lets KServe run models of the format iree. Set image to where you pushed deploy/Dockerfile's.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: ireerun
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - name: iree
      autoSelect: true
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: ireerun
      command: [ireerun, serve]
      args:
        # KServe downloads the storageUri to /mnt/models, and fills in the InferenceService's name.
        - --model={{.Name}}=/mnt/models
        - --http=:8080
        - --grpc=:9000
        - --log_json
        # The nodes need a kernel with Landlock.
        - --sandbox
        - --zero_memory
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        # A restart after one bad request should not take the replica out of the service.
        failureThreshold: 5
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        readOnlyRootFilesystem: true
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
