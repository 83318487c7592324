"""The service gb10-metrics, which reports each node's current state to Prometheus, the dashboard and alerts."""
