# Scrapes each pod of ops/kubernetes, through its headless Services.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: scorestream-worker
    dns_sd_configs:
      - {names: [scorestream-worker.scorestream.svc.cluster.local], type: A, port: 9464}
  - job_name: scorestream-monitor
    dns_sd_configs:
      - {names: [scorestream-monitor.scorestream.svc.cluster.local], type: A, port: 9465}
  - job_name: scorestream-serve
    dns_sd_configs:
      - {names: [scorestream-serve-metrics.scorestream.svc.cluster.local], type: A, port: 9466}
