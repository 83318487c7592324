"""The metrics service's HTTP server, on loopback. The gateway checks the key and forwards /gb10/ to it."""

import contextlib
import json
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ..base import remembered
from ..base.errors import NodeError
from ..schema.json_values import Json
from ..schema.metrics_records import Settings
from . import cluster, exposition, time_line, webhook
from .peers import Peers

_CHARTS = Path("/usr/share/javascript/chart.js/chart.min.js")
_METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LONGEST_BODY = 2**20


class Server(ThreadingHTTPServer):
    def __init__(self, settings: Settings, peers: Peers) -> None:
        self._settings, self._peers = settings, peers
        super().__init__(("127.0.0.1", settings["port"]), _Handler)

    def _metrics(self) -> str:
        readings = self._peers.readings()
        is_planned = cluster.is_planned(readings) or self._peers.is_left_out
        return exposition.render(self._settings, readings, is_planned, remembered.lent())

    def _overview(self, hours: float) -> str:
        """Return all that the dashboard shows. The present state needs neither the head nor its Prometheus."""
        readings, head, lent = self._peers.readings(), next(iter(self._settings["nodes"])), remembered.lent()
        readings = cluster.without_lent_links(readings, lent)
        found: Json = {"time": time.time(), "is_planned": cluster.is_planned(readings)}
        found["nodes"] = [
            {"name": name, "reading": readings.get(name), "is_lent": name in lent} for name in self._settings["nodes"]
        ]
        found["replicas"] = cluster.replicas(self._settings, readings, lent)
        try:
            found["time_line"] = self._peers.ask(head, {"do": "time_line", "hours": hours}, 20)
        except (NodeError, OSError) as error:
            found["error"] = f"There are no charts and no alerts, since {head} cannot give them. {error}"
        return json.dumps(found)

    def route(self, target: str) -> tuple[str, Callable[[], str]] | None:
        """Return a path's content type and the function that makes its body; None for an unknown path."""
        parts = urlsplit(target)
        routes: dict[str, tuple[str, Callable[[], str]]] = {
            "/gb10/metrics": (_METRICS_CONTENT_TYPE, self._metrics),
            "/gb10/metrics/engines": (_METRICS_CONTENT_TYPE, self._peers.engines),
            "/gb10/metrics/hosts": (_METRICS_CONTENT_TYPE, self._peers.hosts),
        }
        if self._settings["monitoring"]:
            hours = {str(each): each for each in time_line.HOURS}.get(parse_qs(parts.query).get("hours", [""])[0], 1)
            routes["/gb10/overview"] = ("application/json", lambda: self._overview(hours))
            routes["/gb10/chart.js"] = ("text/javascript", _CHARTS.read_text)
        return routes.get(parts.path)


def _forward_alerts(notification: Json) -> None:
    """Post each alert of one of Alertmanager's notifications."""
    for each in notification["alerts"]:
        labels, words = each["labels"], each["annotations"]
        place = (labels["alertname"], labels.get("node", ""), labels.get("model", ""))
        alert = webhook.Alert(*place, words["summary"], words["remedy"], each["status"])
        webhook.post(f"{each['fingerprint']} {each['startsAt']}", alert)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def log_message(self, format: str, *args: object) -> None:
        """Log no request. They come every few seconds."""

    def _send(self, status: int, kind: str, text: str) -> None:
        body = text.encode()
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": kind, "Content-Length": len(body), "Cache-Control": "no-store"}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def _refuse(self, status: int, code: str, message: str) -> None:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        error = {"message": message, "type": kind, "param": None, "code": code}
        self._send(status, "application/json", json.dumps({"error": error}))

    def do_GET(self) -> None:
        if not (found := self.server.route(self.path)):
            return self._refuse(
                404, "not_found", "There is /gb10/metrics, and with spark_monitoring the dashboard /gb10/."
            )
        try:
            self._send(200, found[0], found[1]())
        except (NodeError, OSError) as error:
            self._refuse(500, "internal_error", str(error))

    def do_POST(self) -> None:
        if self.path != "/alerts":
            return self._refuse(405, "read_only", "Nothing can be changed here.")
        try:
            _forward_alerts(json.loads(self.rfile.read(min(int(self.headers["Content-Length"]), _LONGEST_BODY))))
        except (ValueError, LookupError, TypeError):
            self._refuse(400, "bad_request", "This is not a notification of Alertmanager's.")
        except (NodeError, OSError) as error:  # Alertmanager tries again
            print(f"<3>{error}", flush=True)
            self._refuse(502, "bad_gateway", str(error))
        else:
            self._send(200, "text/plain", "")
