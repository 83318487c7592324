---
argument_specs:
  main:
    short_description: Serve the cluster's metrics, post alerts, and on request run Prometheus for the dashboard
    description: >-
      Every node gets the service gb10-metrics. With spark_monitoring it also gets node_exporter, and the head gets
      Prometheus and Alertmanager. All listen on the loopback address, and are reached through the gateway.
    options:
      spark_monitoring:
        type: bool
        default: false
        description: Run Prometheus, Alertmanager and node_exporter, raise alerts, and serve the dashboard at /gb10/.
      spark_alert_url:
        type: str
        no_log: true
        description: Where alerts are posted, which is a webhook, ntfy or Slack. Without spark_monitoring, only a give-up is.
      spark_metrics_port:
        type: int
        default: 8874
        description: The port of gb10-metrics. node_exporter, Prometheus and Alertmanager take the next three.
