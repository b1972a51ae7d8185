# Temporal on PostgreSQL, its UI, an S3 store, perdure workers and the API, on one machine. See docs/deployment.md.
x-admin: &admin
  image: temporalio/admin-tools:1.31.2
  restart: on-failure:5
  entrypoint: [/bin/sh, /deploy/set-up-temporal.sh]
  volumes:
    - ./deploy/set-up-temporal.sh:/deploy/set-up-temporal.sh:ro

x-perdure: &perdure
  build: .
  restart: unless-stopped
  # Reaps what tools leave behind.
  init: true
  # Running steps get two minutes to finish.
  stop_grace_period: 130s
  depends_on:
    namespace: { condition: service_completed_successfully }
    bucket: { condition: service_completed_successfully }
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    PERDURE_UI_URL: http://localhost:8233
    PERDURE_API_TOKEN: ${PERDURE_API_TOKEN:?put it in .env; make one with openssl rand -hex 32}
    AWS_ENDPOINT_URL_S3: http://store:8333
    AWS_ACCESS_KEY_ID: perdure
    AWS_SECRET_ACCESS_KEY: &store-password ${STORE_PASSWORD:?put it in .env; make one with openssl rand -hex 32}
    # These are passed on where the shell or .env sets them.
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    ANTHROPIC_API_KEY:
    PERDURE_MODEL:
    PERDURE_ENCRYPTION_KEY:
  volumes:
    - ./deploy/agents:/app/agents:ro
    - workspace:/workspace
  healthcheck:
    test:
      [
        CMD,
        node,
        -e,
        "fetch('http://127.0.0.1:8080/healthz').then((reply) => process.exit(reply.ok ? 0 : 1))",
      ]
    interval: 15s
    timeout: 10s
    start_period: 30s

services:
  postgres:
    image: postgres:16.10-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?put it in .env; make one with openssl rand -hex 32}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that makes a new database listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, temporal]
      interval: 5s
      retries: 30

  schema:
    <<: *admin
    command: [schema]
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: *password

  temporal:
    image: temporalio/server:1.31.2
    restart: unless-stopped
    depends_on:
      schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      # Fixed for good at the first start.
      NUM_HISTORY_SHARDS: '64'
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/perdure.yaml
    volumes:
      - ./deploy/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/perdure.yaml:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, '7233']
      interval: 5s
      retries: 30

  namespace:
    <<: *admin
    command: [namespace]
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      RETENTION: ${RETENTION:-365d}

  ui:
    image: temporalio/ui:2.52.1
    restart: unless-stopped
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, '8080']
      interval: 15s

  # S3 for workspaces and pictures.
  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, the filer and the volume server ask for no key, so they stay inside the container.
    command: >
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumePreallocate=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: perdure
      AWS_SECRET_ACCESS_KEY: *store-password
    volumes:
      - store:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:8333/healthz']
      interval: 5s
      retries: 30

  bucket:
    build: .
    restart: on-failure:5
    entrypoint: [node, make-bucket.mjs, perdure]
    depends_on:
      store: { condition: service_healthy }
    environment:
      AWS_ENDPOINT_URL_S3: http://store:8333
      AWS_ACCESS_KEY_ID: perdure
      AWS_SECRET_ACCESS_KEY: *store-password
    volumes:
      - ./deploy/make-bucket.mjs:/app/make-bucket.mjs:ro

  worker:
    <<: *perdure
    command: [worker, agents/assistant.yaml, --host, 0.0.0.0, --port, '8080']
    deploy:
      replicas: 2

  api:
    <<: *perdure
    command: [serve, agents/assistant.yaml, --host, 0.0.0.0, --port, '8080']
    ports:
      - 127.0.0.1:8080:8080

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets: [api_token]
    ports:
      - 127.0.0.1:9090:9090

secrets:
  api_token: { environment: PERDURE_API_TOKEN }

volumes:
  postgres:
  prometheus:
  store:
  workspace:
