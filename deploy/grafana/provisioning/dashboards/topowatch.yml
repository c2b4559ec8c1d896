apiVersion: 1
providers:
  - name: topowatch
    folder: topowatch
    type: file
    options:
      path: /var/lib/grafana/dashboards/topowatch
