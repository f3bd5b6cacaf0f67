# A Prefect server, its workers and a Dask cluster, with the catalogue in a bucket. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cloudtracks
resources: [database.yaml, prefect.yaml, dask.yaml, network.yaml]

# Point this at the registry that you pushed the images to.
images:
  - name: cloudtracks
    newName: registry.example/cloudtracks

configMapGenerator:
  - name: settings
    literals:
      - CLOUDTRACKS_MODEL=s3://my-bucket/models/best
      - CLOUDTRACKS_OUT=s3://my-bucket/catalogue
      - CLOUDTRACKS_START=2002-01-01
      - CLOUDTRACKS_END=2021-12-31
      - CLOUDTRACKS_SCHEDULER=tcp://dask-scheduler:8786
      - PREFECT_API_URL=http://prefect-server:4200/api
