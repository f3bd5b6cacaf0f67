apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect-server}
spec:
  replicas: 1
  selector:
    matchLabels: {app: prefect-server}
  template:
    metadata:
      labels: {app: prefect-server}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: prefect-server
          image: cloudtracks:cpu
          command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
          env:
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - {name: PREFECT_SERVER_UI_STATIC_DIRECTORY, value: /tmp/prefect-ui}
            - {name: PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT, value: "false"}
            - {name: PREFECT_SERVER_DATABASE_DRIVER, value: postgresql+asyncpg}
            - {name: PREFECT_SERVER_DATABASE_HOST, value: database}
            - {name: PREFECT_SERVER_DATABASE_PORT, value: "5432"}
            - {name: PREFECT_SERVER_DATABASE_NAME, value: prefect}
            - {name: PREFECT_SERVER_DATABASE_USER, value: prefect}
            - name: PREFECT_SERVER_DATABASE_PASSWORD
              valueFrom:
                secretKeyRef: {name: passwords, key: postgres}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: passwords, key: prefect}
          readinessProbe:
            httpGet: {path: /api/health, port: 4200}
---
apiVersion: v1
kind: Service
metadata: {name: prefect-server}
spec:
  selector: {app: prefect-server}
  ports: [{port: 4200}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: register}
spec:
  # A finished job is removed, so that applying new settings registers them.
  ttlSecondsAfterFinished: 60
  template:
    metadata:
      labels: {app: register}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: register
          image: cloudtracks:cpu
          command: [python, deploy/stack.py, --register-only]
          env:
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: passwords, key: prefect}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: credentials}
      restartPolicy: OnFailure
---
# It coordinates scans. The Dask workers do the granules.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cpu-worker}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cpu-worker}
  template:
    metadata:
      labels: {app: cpu-worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: cpu-worker
          image: cloudtracks:cpu
          command: [prefect, worker, start, --pool, cpu, --type, process, --limit, "4"]
          env:
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: passwords, key: prefect}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: credentials}
          resources:
            requests: {cpu: "2", memory: 4Gi}
---
# Scale it to 1 to train.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gpu-worker}
spec:
  replicas: 0
  selector:
    matchLabels: {app: gpu-worker}
  template:
    metadata:
      labels: {app: gpu-worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: gpu-worker
          image: cloudtracks:cuda
          command: [prefect, worker, start, --pool, gpu, --type, process, --limit, "1"]
          env:
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: passwords, key: prefect}
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: credentials}
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: training}
        - name: shared-memory
          emptyDir: {medium: Memory}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: training}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
