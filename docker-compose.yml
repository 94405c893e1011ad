# docs/deploy.md explains the variables.
x-locked-down: &locked-down
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 11m  # Above the longest call. An idle service stops at once.

services:
  nextbest:
    <<: *locked-down
    build: .
    # Only its owner can read a trained model.
    user: ${MODELS_OWNER:-10001:10001}
    deploy:
      replicas: ${REPLICAS:-2}
    environment:
      NEXTBEST_API_KEYS: ${NEXTBEST_API_KEYS:?put a key in .env, as docs/deploy.md shows}
      NEXTBEST_API_KEY_NAMES: ${NEXTBEST_API_KEY_NAMES:-}
      NEXTBEST_PUBLIC_URL: ${NEXTBEST_PUBLIC_URL:-}
      NEXTBEST_JWT_ISSUERS: ${NEXTBEST_JWT_ISSUERS:-}
      NEXTBEST_FHIR_SERVERS: ${NEXTBEST_FHIR_SERVERS:-}
      NEXTBEST_FHIR_SECONDS: ${NEXTBEST_FHIR_SECONDS:-}
      NEXTBEST_LONGEST_CALL_SECONDS: ${NEXTBEST_LONGEST_CALL_SECONDS:-}
      NEXTBEST_CORS_ORIGINS: ${NEXTBEST_CORS_ORIGINS:-}
      NEXTBEST_WORKERS: ${NEXTBEST_WORKERS:-}
      NEXTBEST_QUEUE_SIZE: ${NEXTBEST_QUEUE_SIZE:-}
      NEXTBEST_RELOAD_SECONDS: ${NEXTBEST_RELOAD_SECONDS:-}
      NEXTBEST_TRUST_CODE: ${NEXTBEST_TRUST_CODE:-}
      NEXTBEST_SMART_CLIENT_ID: ${NEXTBEST_SMART_CLIENT_ID:-}
      NEXTBEST_MODELS: ${MODELS:+/models}
      # The replicas take turns at one file.
      NEXTBEST_AUDIT_FILE: ${AUDIT:+/audit/audit.jsonl}
    volumes:
      - type: bind
        source: ${MODELS:-./models}
        target: /models
        read_only: true
      - ${AUDIT:-audit}:/audit

  nginx:
    <<: *locked-down
    image: nginx:1.28.0-alpine
    user: nginx
    entrypoint: [nginx, -e, stderr, -g, "daemon off;"]
    depends_on:
      nextbest:
        condition: service_healthy
    ports:
      - 127.0.0.1:${PORT:-8000}:8080
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro

  prometheus:
    <<: *locked-down
    profiles: [metrics]
    image: prom/prometheus:v3.5.0
    entrypoint: [sh, /etc/prometheus/start.sh]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
    environment:
      NEXTBEST_API_KEYS: ${NEXTBEST_API_KEYS:?put a key in .env, as docs/deploy.md shows}
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus.sh:/etc/prometheus/start.sh:ro
      - prometheus:/prometheus

volumes:
  audit:
  prometheus:
