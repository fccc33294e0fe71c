# A leader and a hot standby on Redis, with Prometheus and Grafana. docs/deployment.md has the steps.
name: tradewarden

x-locked-down: &locked-down
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

services:
  tradewarden: &daemon
    <<: *locked-down
    image: tradewarden:local
    pull_policy: build
    build: { context: .., dockerfile: deploy/Dockerfile }
    # For real money, change "paper" to "live" here. No variable can do it.
    command: [--mode, paper, --strategy, strategy.py, --risk, risk.toml]
    deploy: { replicas: 2 }
    init: true
    stop_grace_period: 60s
    working_dir: /strategy
    env_file: .env
    environment:
      TRADEWARDEN_HOME: /var/lib/tradewarden
      TRADEWARDEN_METRICS_HOST: 0.0.0.0 # the port is not published
      TRADEWARDEN_METRICS_PORT: "9464"
      REDIS_URL: redis://redis:6379/0
      GRAFANA_PASSWORD: "" # it is in .env for Grafana alone
    volumes:
      - { type: bind, source: ./strategy, target: /strategy, read_only: true, bind: { create_host_path: false } }
      - home:/var/lib/tradewarden
    networks: [default, store]
    depends_on:
      redis: { condition: service_healthy }

  # For the research runs that a strategy launches: docker compose --profile research up -d
  worker:
    <<: *daemon
    profiles: [research]
    command: [worker]
    deploy: { replicas: 1 }
    healthcheck: { disable: true } # the image's asks for the daemon's /healthz
    image: tradewarden-worker:local
    oom_score_adj: 500

  redis:
    <<: *locked-down
    image: redis:7.4-alpine
    user: redis
    # The journal lives here: every write reaches the disk, and no key is ever evicted.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      retries: 20

  prometheus:
    <<: *locked-down
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=180d
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *locked-down
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD in deploy/.env}
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tradewarden.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

networks:
  store: { internal: true }

volumes:
  home:
  redis:
  prometheus:
  grafana:
