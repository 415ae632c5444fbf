# The whole pipeline on one machine, with no cloud account: docker compose --profile traffic up --build
#   console http://localhost:8080 (any user name; the password is the token below)
#   Grafana http://localhost:3000, Prometheus http://localhost:9090, Kafka localhost:9092
# Any setting of docs/reference/settings.md can go in a file named .env.
name: streamproc

x-environment: &environment
  STREAMPROC_KAFKA: kafka:19092
  STREAMPROC_PARTITIONS: ${STREAMPROC_PARTITIONS:-4}
  STREAMPROC_JUDGE: ${STREAMPROC_JUDGE:-local}
  STREAMPROC_ARCHIVE: ${STREAMPROC_ARCHIVE:-/var/lib/streamproc-archive}
  STREAMPROC_METRICS: 0.0.0.0:9464
  AWS_ENDPOINT_URL_DYNAMODB: http://dynamodb:8000
  AWS_REGION: ${AWS_REGION:-us-east-1}
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-local}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-local}
  AWS_SESSION_TOKEN: ${AWS_SESSION_TOKEN:-}

x-streamproc: &streamproc
  build: {context: ., dockerfile: deploy/Dockerfile}
  environment: *environment
  env_file: [{path: .env, required: false}]
  read_only: true
  tmpfs: [/tmp]
  volumes: ["archive:/var/lib/streamproc-archive"]
  cap_drop: [ALL]
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    setup: {condition: service_completed_successfully}

x-ready: &ready
  test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/readyz')"]
  interval: 10s
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 0
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 0@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://kafka:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 90s

  dynamodb:
    build: {context: deploy, dockerfile: dynalite.Dockerfile}
    command: [--host, 0.0.0.0, --port, "8000", --path, /data, --createTableMs, "0"]
    init: true
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["dynamodb:/data"]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8000')"]
      interval: 10s
      start_period: 30s

  setup:
    <<: *streamproc
    command: [setup]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}
      dynamodb: {condition: service_healthy}

  worker:
    <<: *streamproc
    command: [worker]
    volumes: ["state:/var/lib/streamproc", "archive:/var/lib/streamproc-archive"]
    healthcheck: *ready

  api:
    <<: *streamproc
    command: [api]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *environment
      STREAMPROC_HTTP: 0.0.0.0:8080
      STREAMPROC_TOKENS: ${STREAMPROC_TOKENS:-local:ingest+read+review+erase:streamproc-local-token}
    healthcheck: *ready

  traffic:
    <<: *streamproc
    profiles: [traffic]
    entrypoint: [python]
    command: [/opt/sample_traffic.py]
    volumes: ["./deploy/sample_traffic.py:/opt/sample_traffic.py:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/streamproc/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamproc-health.json
    volumes:
      - ./deploy/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/streamproc.yaml:ro
      - ./deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/streamproc.yaml:ro
      - ./helm/streamproc/files/dashboards:/etc/grafana/dashboards:ro

volumes:
  kafka:
  dynamodb:
  state:
  archive:
  prometheus:
