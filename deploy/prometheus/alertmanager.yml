# Merge this into your own alertmanager.yml, with your own receivers.
route:
  receiver: tickets
  routes:
    - matchers: ['alertname =~ "Topowatch.*"', 'severity = "critical"']
      receiver: pager
      group_by: [collector_url, alertname, cohort, signature]
      repeat_interval: 12h
    - matchers: ['alertname =~ "Topowatch.*"']
      receiver: tickets
      group_by: [collector_url, alertname, cohort]
      group_interval: 1h
      repeat_interval: 4d

receivers:
  - name: pager
    webhook_configs:
      - url: http://localhost:5001/pager
  - name: tickets
    webhook_configs:
      - url: http://localhost:5001/tickets
