# S3, MLflow on PostgreSQL, and a two-node Ray cluster, on one machine. Ports are published on loopback only.
# docs/operations.md lists the four variables that it needs.
name: panoworld

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a name for the S3 user}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret for the S3 user}

x-storage: &storage
  <<: *credentials
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1

x-image: &image
  image: panoworld:0.1.0
  pull_policy: never

x-ray-node: &ray-node
  <<: *image
  init: true
  shm_size: 2gb
  restart: unless-stopped
  environment:
    <<: *storage
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?choose a token for Ray}
    MLFLOW_TRACKING_URI: http://mlflow:5000
    PANOWORLD_WORKSPACE: s3://panoworld/workspace

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *credentials
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    restart: unless-stopped

  bucket:
    <<: *image
    build: {context: .., dockerfile: infra/Dockerfile}
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if not s3.list_buckets()["Buckets"]:
            s3.create_bucket(Bucket="panoworld")
    environment:
      <<: *storage
      AWS_MAX_ATTEMPTS: "10"  # S3 takes some seconds to start
    depends_on: [s3]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 2s
      retries: 30
    restart: unless-stopped

  mlflow:
    <<: *image
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=s3://panoworld/mlflow
    environment:
      <<: *storage
      PGPASSWORD: ${POSTGRES_PASSWORD}
    ports: ["127.0.0.1:5000:5000"]
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:5000/health"]
      interval: 5s
      retries: 30
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    restart: unless-stopped

  ray-head:
    <<: *ray-node
    command: ray start --block --head --num-cpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      mlflow: {condition: service_healthy}

  ray-worker:
    <<: *ray-node
    command: ray start --block --address=ray-head:6379
    depends_on: [ray-head]

volumes:
  s3:
  postgres:
