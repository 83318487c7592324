"""Ask the head's Prometheus for what the dashboard draws. The page itself can send no query."""

import json
import math
import time
from collections.abc import Sequence
from urllib.parse import urlencode

from ..base import api
from ..base.errors import NodeError
from ..schema.json_values import Json
from ..schema.metrics_records import Panel

HOURS = (0.25, 1, 12, 24, 168)
_POINTS = 90
EVENTS = {"restart": "gb10_replica_last_restart_timestamp_seconds", "change": "gb10_replica_deployed_timestamp_seconds"}


def _get(port: int, path: str, **arguments: object) -> Json:
    status, text = api.call(f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode(arguments)}", 10)
    if status != 200:
        raise NodeError(f"Prometheus does not answer: {text[:200]}")
    return dict(json.loads(text)["data"])


def read(port: int, panels: Sequence[Panel], hours: float) -> Json:
    """Return each panel's lines, the restarts and changes, and the alerts that fire."""
    step, end = round(hours * 3600 / _POINTS), int(time.time())
    start, window = end - step * _POINTS, f"{max(step, 60)}s"

    def lines(query: str) -> list[Json]:
        found = _get(port, "query_range", query=query.replace("$window", window), start=start, end=end, step=step)
        return list(found["result"])

    def chart_series(line: Json, legend: Sequence[str]) -> Json:
        values = {moment: float(text) for moment, text in line["values"] if math.isfinite(float(text))}
        points = [float(f"{values[at]:.4g}") if at in values else None for at in range(start, end + 1, step)]
        return {"name": " ".join(filter(None, map(line["metric"].get, legend))) or "none", "values": points}

    events = [
        {
            "kind": kind,
            "time": moment,
            **{name: line["metric"].get(name) for name in ("node", "model", "reason", "release")},
        }
        for kind, metric in EVENTS.items()
        for line in lines(f"last_over_time({metric}[{step}s])")
        for moment in {float(text) for _, text in line["values"]}
        if moment >= start
    ]
    alerts = _get(port, "alerts")["alerts"]
    return {
        "start": start,
        "step": step,
        "panels": [
            {"title": panel["title"], "unit": panel["unit"]}
            | {"lines": [chart_series(line, panel["legend"]) for line in lines(panel["query"])]}
            for panel in panels
        ],
        "events": sorted(events, key=lambda event: -event["time"]),
        "alerts": [alert["annotations"] for alert in alerts if alert["state"] == "firing"],
    }
