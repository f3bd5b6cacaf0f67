apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-scheduler}
spec:
  replicas: 1
  selector:
    matchLabels: {app: dask-scheduler}
  template:
    metadata:
      labels: {app: dask-scheduler}
    spec:
      # Their variables, such as DASK_SCHEDULER_PORT, would be taken for settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: dask-scheduler
          image: cloudtracks:cpu
          command: [dask, scheduler, --port, "8786", --no-dashboard]
          readinessProbe:
            tcpSocket: {port: 8786}
---
apiVersion: v1
kind: Service
metadata: {name: dask-scheduler}
spec:
  selector: {app: dask-scheduler}
  ports: [{port: 8786}]
---
# These may be scaled, or pre-empted, during a scan.
apiVersion: apps/v1
kind: Deployment
metadata: {name: dask-worker}
spec:
  replicas: 4
  selector:
    matchLabels: {app: dask-worker}
  template:
    metadata:
      labels: {app: dask-worker}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: dask-worker
          image: cloudtracks:cpu
          # A thread holds a granule while it downloads. A process for each core computes.
          command: [dask, worker, "tcp://dask-scheduler:8786", --nthreads, "12", --no-dashboard]
          envFrom:
            - secretRef: {name: credentials}
          resources:
            limits: {cpu: "4", memory: 6Gi, ephemeral-storage: 5Gi}
