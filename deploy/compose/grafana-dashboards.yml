apiVersion: 1
providers:
  - name: exception-router
    type: file
    options: {path: /etc/grafana/dashboards}
