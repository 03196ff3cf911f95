global:
  scrape_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: spillway
    authorization: {credentials: demo}
    static_configs:
      - targets: ["gateway-1:9600", "gateway-2:9600", "forwarder-1:9600", "forwarder-2:9600"]
