# Temporal on PostgreSQL, its Web UI and llmretry workers. See docs/deployment.md.
#
#   OPENAI_API_KEY=... docker compose up --build --scale worker=3
name: llmretry

x-database-password: &database-password ${POSTGRES_PASSWORD:-temporal}

x-setup-job: &setup-job
  image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.32.1}
  entrypoint: [/bin/sh, -euc]

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *database-password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the temporary server of the first start listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 2s
      retries: 60

  # Creates or upgrades Temporal's two databases. Every step can be repeated.
  schema:
    <<: *setup-job
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *database-password
    command:
      - |
        migrate() {
          temporal-sql-tool --db "$$1" create
          temporal-sql-tool --db "$$1" setup-schema -v 0.0
          temporal-sql-tool --db "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        migrate temporal_visibility visibility

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.32.1}
    restart: unless-stopped
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      TEMPORAL_ALLOW_NO_AUTH: "true" # it has no authorizer, so its port is only on loopback
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - {source: temporal, target: /etc/temporal/dynamic.yaml}
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60

  # Ends once the namespace "default" takes requests, which is a little after it exists.
  namespace:
    <<: *setup-job
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    command:
      - |
        for _ in $$(seq 60); do
          temporal workflow count --namespace default && exit
          temporal operator namespace create --namespace default --retention 720h || true
          sleep 2
        done
        exit 1

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      namespace: {condition: service_completed_successfully}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true" # it is served over plain HTTP
    ports:
      - 127.0.0.1:8233:8080

  # No port and no container name, so that it scales.
  worker:
    build: .
    restart: unless-stopped
    depends_on:
      namespace: {condition: service_completed_successfully}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      OPENAI_BASE_URL:
      OPENAI_API_KEY:
    extra_hosts:
      - host.docker.internal:host-gateway # for a model server on this machine
    # A stopping worker waits up to 10 minutes for the requests in flight.
    stop_grace_period: 10m30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

configs:
  temporal:
    content: |
      system.enableActivityEagerExecution:
        - value: true
      frontend.enableCancelWorkerPollsOnShutdown:
        - value: true
      system.enableActivityRetryStampIncrement:
        - value: true

volumes:
  postgres:
