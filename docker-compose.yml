# Tailboard for a team. docs/deploying.md says how to make the .env file with its three secrets.
name: tailboard

x-tailboard: &tailboard
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    TAILBOARD_DATABASE_URL: postgres://tailboard:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/tailboard
    TAILBOARD_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    TAILBOARD_SECRET_KEY: ${TAILBOARD_SECRET_KEY:?set it in .env}
    TAILBOARD_PUBLIC_URL: ${TAILBOARD_PUBLIC_URL:-http://127.0.0.1:8765}
    TAILBOARD_EMAIL_URL: ${TAILBOARD_EMAIL_URL:-}
    TAILBOARD_PING_URL: ${TAILBOARD_PING_URL:-}
    SSL_CERT_FILE: ${SSL_CERT_FILE:+/etc/tailboard/ca.pem}
  volumes:
    - data:/data
    - home:/home/tailboard
    # SSL_CERT_FILE names a file outside the containers, so it is mounted into them.
    - type: bind
      source: ${SSL_CERT_FILE:-/dev/null}
      target: /etc/tailboard/ca.pem
      read_only: true
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker-check: &worker-check
  interval: 60s
  timeout: 20s
  start_period: 60s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256mb
    # A failed statement can quote a user's values.
    command: [postgres, -c, max_connections=200, -c, jit=off, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_USER: tailboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tailboard]
      interval: 5s
      retries: 12

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 12

  migrate:
    <<: *tailboard
    command: [tailboard, service, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *tailboard
    command: [tailboard, service, web, --bind, 0.0.0.0, --port, "8765"]
    ports:
      - 127.0.0.1:8765:8765
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/healthz')"]
      interval: 15s
      timeout: 10s
      start_period: 60s

  # Polls the hosts.
  follow:
    <<: *tailboard
    command: [tailboard, service, follow]
    healthcheck: {<<: *worker-check, test: [CMD, tailboard, service, follow, --check]}

  # Reads the history of long logs.
  backfill:
    <<: *tailboard
    command: [tailboard, service, backfill]
    healthcheck: {<<: *worker-check, test: [CMD, tailboard, service, backfill, --check]}

  # Does pushes, git checks and alerts.
  default:
    <<: *tailboard
    command: [tailboard, service, default]
    healthcheck: {<<: *worker-check, test: [CMD, tailboard, service, default, --check]}

  # The scheduler, which starts the periodic tasks. Run exactly one.
  beat:
    <<: *tailboard
    command: [tailboard, service, beat]
    healthcheck: {<<: *worker-check, test: [CMD, tailboard, service, beat, --check]}

volumes:
  postgres:
  data:
  # SSH keys and git credentials.
  home:
