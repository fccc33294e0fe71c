apiVersion: 1
providers:
  - name: tradewarden
    type: file
    options: { path: /etc/grafana/dashboards }
