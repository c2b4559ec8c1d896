# Merge this into your own prometheus.yml. docs/alerts.md has the steps.
rule_files:
  - topowatch.rules.yml
  - topowatch-names*.yml  # from `topowatch names`; optional

alerting:
  alertmanagers:
    - static_configs:
        - targets: [localhost:9093]

scrape_configs:
  - job_name: topowatch  # the rules look for this name
    scrape_interval: 1m
    scrape_timeout: 30s
    scheme: https
    tls_config:
      ca_file: topowatch-ca.pem
    authorization:
      credentials_file: topowatch-read.token
    static_configs:
      # List each collector, not a load balancer in front of them.
      - targets: [collector.example.org:9473]
        labels:
          # Where people open the pages. Collectors that share a database get the same value.
          collector_url: https://collector.example.org:9473
