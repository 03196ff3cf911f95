# The whole system on one machine, with mock Splunk indexers; docs/compose.md is a tour.
# Every token and password here is "demo", so ports are published on loopback only.
name: spillway

x-node: &node
  image: spillway
  pull_policy: never
  environment:
    SPILLWAY_TOKEN: demo
    SPILLWAY_ADMIN_TOKEN: demo
    AWS_ACCESS_KEY_ID: demo
    AWS_SECRET_ACCESS_KEY: demo
    AWS_EC2_METADATA_DISABLED: "true"
  # The spool is the image's own volume, which "docker compose rm -v" deletes.
  volumes: [./infra/compose/spillway.yaml:/etc/spillway/spillway.yaml:ro]
  stop_grace_period: 30s # more than shutdown.timeout
  mem_limit: 256m
  read_only: true
  cap_drop: [ALL]
  # A node needs none of these to start. But it stops before them, and so can hand over.
  depends_on:
    bucket: {condition: service_completed_successfully}
    seaweedfs: {condition: service_started}
    nats-1: {condition: service_started}
    nats-2: {condition: service_started}
    nats-3: {condition: service_started}

x-gateway: &gateway
  <<: *node
  command: [run, -c, /etc/spillway/spillway.yaml, --role, gateway]

x-forwarder: &forwarder
  <<: *node
  command: [run, -c, /etc/spillway/spillway.yaml, --role, forwarder]

x-nats: &nats
  image: nats:2.15.3-alpine
  command: [-c, /etc/nats/nats.conf]
  volumes: [./infra/compose/nats.conf:/etc/nats/nats.conf:ro, /data]

x-demo: &demo
  image: spillway-demo
  pull_policy: never

x-indexer: &indexer
  <<: *demo
  command: [indexer, --count, "http://count:8001"]

services:
  gateway-1:
    <<: *gateway
    build: {context: ., dockerfile: infra/Dockerfile, target: spillway}
    ports: ["127.0.0.1:10080:10080", "127.0.0.1:5514:5514", "127.0.0.1:5514:5514/udp", "127.0.0.1:9600:9600"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:10081:10080", "127.0.0.1:9601:9600"]
  forwarder-1:
    <<: *forwarder
    ports: ["127.0.0.1:9602:9600"]
  forwarder-2:
    <<: *forwarder
    ports: ["127.0.0.1:9603:9600"]

  nats-1: {<<: *nats, environment: {NAME: nats-1}}
  nats-2: {<<: *nats, environment: {NAME: nats-2}}
  nats-3: {<<: *nats, environment: {NAME: nats-3}}

  seaweedfs:
    image: chrislusf/seaweedfs:4.48
    command: [mini, -dir=/data, -master.telemetry=false, -admin.ui=false, -webdav=false]
    environment: {AWS_ACCESS_KEY_ID: demo, AWS_SECRET_ACCESS_KEY: demo}
    volumes: [/data]
  bucket:
    <<: *demo
    build: {context: ., dockerfile: infra/Dockerfile, target: demo}
    command: [bucket, "seaweedfs:8333", logs]
    environment: {AWS_ACCESS_KEY_ID: demo, AWS_SECRET_ACCESS_KEY: demo}
    depends_on: [seaweedfs]

  manager:
    <<: *demo
    command: [manager, indexer-1, indexer-2, indexer-3]
  indexer-1: *indexer
  indexer-2: *indexer
  indexer-3: *indexer
  # It sends the trickle, and checks off each event that an indexer gets.
  count:
    <<: *demo
    command: [count, "--gateways=gateway-1,gateway-2", "--forwarders=forwarder-1,forwarder-2"]
    ports: ["127.0.0.1:8000:8000"]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.13.1
    volumes:
      - ./infra/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./infra/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    profiles: [monitoring]
    image: grafana/grafana:13.2.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dashboard.json
    volumes:
      - ./infra/compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./infra/compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/spillway.yml:ro
      - ./infra/grafana:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

  opensearch:
    profiles: [opensearch]
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      cluster.routing.allocation.disk.threshold_enabled: "false"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms512m -Xmx512m
    ports: ["127.0.0.1:9200:9200"]
  search-gateway:
    <<: *node
    profiles: [opensearch]
    volumes: [./infra/compose/spillway-search.yaml:/etc/spillway/spillway.yaml:ro]
    depends_on: [opensearch]
    ports: ["127.0.0.1:10082:10080", "127.0.0.1:9604:9600"]
