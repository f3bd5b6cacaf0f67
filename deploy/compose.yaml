# A Prefect server on PostgreSQL, with workers. See docs/deploy.md.
#   docker compose -f deploy/compose.yaml up --build                  (add --profile gpu for a GPU worker)
name: cloudtracks

# No `image` name, so each service gets a tag of its own: Compose fails if several builds export one tag.
# They share their layers through the build cache.
x-image: &image
  build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
  init: true
  restart: unless-stopped

x-client: &client
  PREFECT_API_URL: http://server:4200/api
  PREFECT_API_AUTH_STRING: cloudtracks:${PREFECT_PASSWORD:?choose a password for the Prefect server}
  # Without a value, a variable is passed on only if it is set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-worker: &worker
  <<: *image
  environment:
    <<: *client
    EARTHDATA_TOKEN:
    EARTHDATA_USERNAME:
    EARTHDATA_PASSWORD:
  volumes: ["data:/data"]
  depends_on:
    register: {condition: service_completed_successfully}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 30

  server:
    <<: *image
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    ports: ["127.0.0.1:4200:4200"]
    environment:
      PREFECT_SERVER_API_AUTH_STRING: cloudtracks:${PREFECT_PASSWORD:?choose a password for the Prefect server}
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: database
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    depends_on:
      database: {condition: service_healthy}

  register:
    <<: *image
    restart: "no"
    command: [python, deploy/stack.py, --register-only]
    environment:
      <<: *client
      CLOUDTRACKS_MODEL:  # A new catalogue needs one: a bundle under /data or at s3://, or starter.
      CLOUDTRACKS_PATTERNS:
      CLOUDTRACKS_OUT: ${CLOUDTRACKS_OUT:-/data/catalogue}
      CLOUDTRACKS_START:
      CLOUDTRACKS_END:
      CLOUDTRACKS_REGIONS:
      CLOUDTRACKS_TOKEN_BLOCK:
    volumes: ["data:/data"]
    depends_on: [server]

  cpu-worker:
    <<: *worker
    command: [prefect, worker, start, --pool, cpu, --limit, "4"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: .., dockerfile: deploy/Dockerfile, target: cuda}
    command: [prefect, worker, start, --pool, gpu, --limit, "1"]
    shm_size: 4gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  database:
  data:
