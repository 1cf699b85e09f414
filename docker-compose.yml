# Kafka, PostgreSQL, workers, the monitor, the HTTP API and the console on one machine, reachable
# only from that machine.
#
#   docker compose up --build --detach
#   eval "$(docker compose exec postgres cat /run/logins/host.env)"
#   export SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS=127.0.0.1:9092
#
# Passwords are random, made at the first start and kept in the `logins` volume.
# The variables that end in _PORT move the ports; WORKER_PROCESSES sets the number of workers.

x-scorestream: &scorestream
  build:
    context: .
    dockerfile: ops/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-as-worker: &as-worker
  SCORESTREAM_DATABASE_URL_FILE: /run/logins/worker.url
  SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS: kafka:19092

x-prepared: &prepared
  migrate: {condition: service_completed_successfully}
  topics: {condition: service_completed_successfully}

x-patience: &patience
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  logins:
    image: postgres:17
    entrypoint: [sh, /make-logins.sh, /run/logins, /run/worker-login, "${POSTGRES_PORT:-5432}"]
    network_mode: none
    volumes:
      - ./ops/compose/make-logins.sh:/make-logins.sh:ro
      - logins:/run/logins
      - worker-login:/run/worker-login

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD_FILE: /run/logins/postgres.password
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes:
      - ./ops/compose/init-postgres.sh:/docker-entrypoint-initdb.d/init-postgres.sh:ro
      - ./ops/postgres:/etc/scorestream:ro
      - logins:/run/logins:ro
      - postgres:/var/lib/postgresql/data
    depends_on:
      logins: {condition: service_completed_successfully}
    healthcheck:
      <<: *patience
      # Over TCP, which the server does not offer until it is initialized.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server=kafka:19092, --list]
      interval: 15s

  migrate:
    <<: *scorestream
    command: [db, upgrade]
    environment:
      SCORESTREAM_DATABASE_URL_FILE: /run/logins/owner.url
    volumes: ["logins:/run/logins:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  topics:
    <<: *scorestream
    command: [topics, create]
    environment:
      SCORESTREAM_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *scorestream
    command:
      [worker, "--processes=${WORKER_PROCESSES:-2}", --metrics-host=0.0.0.0, --metrics-port=9464]
    ports: ["127.0.0.1:${WORKER_METRICS_PORT:-9464}:9464"]
    restart: unless-stopped
    stop_grace_period: 30s
    environment: *as-worker
    volumes: ["worker-login:/run/logins:ro"]
    depends_on: *prepared
    healthcheck:
      <<: *patience
      # Not /ready, which fails until a model is deployed.
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:9464/live")

  monitor:
    <<: *scorestream
    command: [monitor, --metrics-host=0.0.0.0, --metrics-port=9465]
    ports: ["127.0.0.1:${MONITOR_METRICS_PORT:-9465}:9465"]
    restart: unless-stopped
    stop_grace_period: 15s
    environment: *as-worker
    volumes: ["worker-login:/run/logins:ro"]
    depends_on: *prepared
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - >-
          from urllib.request import urlopen;
          assert b"database_up 1" in urlopen("http://127.0.0.1:9465/metrics").read()

  serve:
    <<: *scorestream
    command: [serve, --host=0.0.0.0, --port=8000, --metrics-host=0.0.0.0, --metrics-port=9466]
    ports:
      - "127.0.0.1:${SERVE_PORT:-8000}:8000"
      - "127.0.0.1:${SERVE_METRICS_PORT:-9466}:9466"
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      SCORESTREAM_DATABASE_URL_FILE: /run/logins/worker.url
      SCORESTREAM_SERVE_TOKEN_FILE: /run/logins/serve.token
    volumes: ["worker-login:/run/logins:ro"]
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/live")

  console:
    <<: *scorestream
    command: [console, --host=0.0.0.0, --port=8001]
    ports: ["127.0.0.1:${CONSOLE_PORT:-8001}:8001"]
    restart: unless-stopped
    environment:
      # People sign in with their own logins.
      SCORESTREAM_DATABASE_URL: postgresql://postgres:5432/scorestream
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8001/live")

volumes:
  kafka:
  logins:
  postgres:
  worker-login:
