global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tradewarden
    # Compose answers this name with the address of each replica. Beside the systemd unit, use
    # static_configs: [{ targets: ["127.0.0.1:9464"] }]
    dns_sd_configs:
      - { names: [tradewarden], type: A, port: 9464, refresh_interval: 15s }
