# A server beside one Kafka broker, for trying streamd out.
#
#   openssl rand -hex 32 > deploy/token
#   docker compose -f deploy/compose.yaml up --build
#   streamd submit my.sql --token-file deploy/token
services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]

  streamd:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --http, ":4040", --token-file, /run/secrets/token, --set, "BROKERS=kafka:19092", --allow-path, /data]
    depends_on: [kafka]
    ports: ["127.0.0.1:4040:4040"]
    secrets: [token]
    stop_grace_period: 30s
    volumes: ["state:/var/lib/streamd", "../examples/adclicks:/data:ro"]

secrets:
  token: {file: ./token}
volumes:
  state:
