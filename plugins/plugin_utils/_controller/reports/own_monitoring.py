"""Generate the files for an owner's own Prometheus and Grafana, from the definitions of the role monitoring."""

import json

from ....module_utils._node.metrics.time_line import EVENTS
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.metrics_records import Panel
from ..config.settings import Settings
from ..plan import monitoring_plan, templates
from . import server_name

_SOURCE = {"type": "prometheus", "uid": "${source}"}
_MARKS = {"restart": ("red", "{{model}} on {{node}}: {{reason}}"), "change": ("blue", "{{model}}: {{release}}")}


def _panel(place: int, panel: Panel) -> Json:
    query = panel["query"].replace("$window", "$__rate_interval")
    legend = " ".join(f"{{{{{label}}}}}" for label in panel["legend"])
    return {
        "id": place + 1,
        "type": "timeseries",
        "title": panel["title"],
        "datasource": _SOURCE,
        "gridPos": {"x": place % 3 * 8, "y": place // 3 * 8, "w": 8, "h": 8},
        "fieldConfig": {"defaults": {"unit": panel["unit"], "min": 0}, "overrides": []},
        "targets": [{"refId": "A", "expr": query, "legendFormat": legend}],
    }


def grafana() -> Json:
    """Return the Grafana dashboard."""
    marks = [
        {"name": f"{kind}s", "enable": True, "datasource": _SOURCE, "iconColor": colour, "titleFormat": title}
        | {"expr": f"1000 * {EVENTS[kind]}", "useValueForTime": True}
        for kind, (colour, title) in _MARKS.items()
    ]
    return {
        "uid": "gb10-cluster",
        "title": "gb10 cluster",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-12h", "to": "now"},
        "templating": {
            "list": [{"name": "source", "label": "Prometheus", "type": "datasource", "query": "prometheus"}]
        },
        "annotations": {"list": marks},
        "panels": [_panel(*entry) for entry in enumerate(monitoring_plan.panels())],
    }


def files(settings: Settings, key_file: str) -> dict[str, str]:
    """Return each file's text, by its name."""
    host = server_name.host(settings, settings.api_address or settings.head.host, server_name.of_inventory(settings))
    place = {"target": f"{f'[{host}]' if ':' in host else host}:{settings.api_port}", "key_file": key_file}
    scheme = "https" if settings.tls_certificate else "http"
    return {
        "gb10-scrape.yml": templates.render("monitoring", "scrape.yml", scheme=scheme, **place),
        "gb10-alerts.yml": templates.render("monitoring", "alerts.yml"),
        "gb10-grafana.json": json.dumps(grafana(), indent=2) + "\n",
    }
