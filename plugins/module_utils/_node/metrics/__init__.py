"""The service gb10-metrics: what each node knows now, for Prometheus, the dashboard and alerts."""
