# Needs Compose 2.24. There is no default password: `sh make-env.sh` writes random ones to .env,
# where any other NHSA_* setting can go too.
name: scrapy-nhsa

x-service: &service
  restart: unless-stopped
  logging:
    driver: local  # It rotates; the default driver does not.

x-check: &check
  interval: 15s
  timeout: 30s
  retries: 4
  start_period: 60s

x-app: &app
  <<: *service
  # `api` builds the one image, so that an upgrade also reaches the jobs that `up` does not start.
  image: ${COMPOSE_PROJECT_NAME}-app
  pull_policy: never
  init: true
  stop_grace_period: 45s  # A task in progress has 30 s.
  env_file:
    - path: .env
      required: false
  environment:
    REDIS_URL: redis://:${REDIS_PASSWORD:?run make-env.sh}@redis:6379
    NHSA_STORE_URL: mongodb://nhsa:${MONGO_PASSWORD:?run make-env.sh}@mongo:27017/nhsa?authSource=admin
    NHSA_FILES_URL: s3://nhsa:${S3_PASSWORD:?run make-env.sh}@nhsa?endpoint=http://s3:9000&addressing=path
    NHSA_API_TOKEN: ${NHSA_API_TOKEN:?run make-env.sh}
    NHSA_SECRET_KEY: ${NHSA_SECRET_KEY:?run make-env.sh}
  depends_on:
    redis: {condition: service_healthy}
    mongo: {condition: service_healthy}
    s3: {condition: service_healthy}

services:
  redis:
    <<: *service
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?run make-env.sh}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make-env.sh}
    volumes: [redis:/data]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, -u, "redis://redis:6379", ping]

  mongo:
    <<: *service
    # MongoDB 8 refuses to start on Linux 6.19 to 7.0.13.
    image: ${MONGO_IMAGE:-mongo:7.0}
    command: [mongod, --auth, --quiet]
    environment:
      MONGO_INITDB_ROOT_USERNAME: nhsa
      MONGO_INITDB_ROOT_PASSWORD: ${MONGO_PASSWORD:?run make-env.sh}
    volumes: [mongo:/data/db]
    healthcheck:
      <<: *check
      # By name: the server that makes the first user listens on loopback alone, and then stops.
      test: [CMD, mongosh, --quiet, "mongodb://mongo:27017", --eval, "db.runCommand({ping: 1})"]

  s3:
    <<: *service
    extends: {file: s3.yaml, service: "${S3_SERVER:-seaweedfs}"}
    healthcheck: *check

  api:
    <<: *app
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        RENDER: ${RENDER:-}
        OCR: ${OCR:-}
    command: [scrapy, nhsa, serve, --host, 0.0.0.0, --port, "8081"]
    ports: ["${API_ADDRESS:-127.0.0.1:8081}:8081"]
    volumes: [data:/data]  # Named tokens, the audit log and the search index.
    healthcheck:
      <<: *check
      test: [CMD, scrapy, nhsa, health, --url, "http://127.0.0.1:8081"]

  worker:
    <<: *app
    command: [scrapy, nhsa, worker]
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      <<: *check
      test: [CMD, scrapy, nhsa, health, --worker]

  # These three run once and end: docker compose run --rm daily
  daily:
    <<: *app
    profiles: [jobs]
    restart: "no"
    command: [scrapy, nhsa, daily]
    volumes: [data:/data]  # The API's search index, and the lock that keeps two runs apart.

  crawl:
    <<: *app
    profiles: [jobs]
    restart: "no"
    command: [scrapy, crawl, nhsa]

  backup:
    <<: *app
    profiles: [jobs]
    restart: "no"
    command: [scrapy, nhsa, backup, /backups, --keep, "7"]
    volumes: [data:/data, backups:/backups]

volumes:
  redis:
  mongo:
  seaweedfs:
  minio:
  data:
  backups:
