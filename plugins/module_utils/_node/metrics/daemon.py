"""The program of the unit gb10-metrics."""

import threading
import time
from typing import cast

from ..base.errors import NodeError
from ..base.store import read_json
from ..schema import paths
from ..schema.metrics_records import Settings
from ..watchdog import channel, member
from . import catching_up, outlook, usage_copy
from .fallback_alerts import FallbackAlerts
from .peers import Peers
from .server import Server

_ROUND_SECONDS = 5


def _mtimes() -> list[int]:
    return [path.stat().st_mtime_ns for path in (paths.RUNTIME, paths.METRICS_SETTINGS) if path.exists()]


def run() -> int:
    """Serve until the program or its settings change. systemd then starts it anew."""
    started_with, last_error = _mtimes(), ""
    if not (settings := cast(Settings | None, read_json(paths.METRICS_SETTINGS))):
        raise NodeError(f"{paths.METRICS_SETTINGS} is missing. Run site.yml.")
    peers = Peers(settings)
    fallback_alerts, server = FallbackAlerts(settings, peers), Server(settings, peers)
    if len(settings["nodes"]) > 1:
        channel.Listener((settings["nodes"][settings["node"]], settings["port"]), member.key, peers.answer)
        threading.Thread(target=catching_up.follow, args=[settings], daemon=True).start()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=usage_copy.follow, args=[settings, peers.ask], daemon=True).start()
    if settings["keys"]:
        threading.Thread(target=outlook.follow, args=[settings, peers.ask], daemon=True).start()
    while _mtimes() == started_with:
        try:
            if paths.ALERT_URL.exists():
                fallback_alerts.round()
            last_error = ""
        except (NodeError, OSError) as error:
            if last_error != (last_error := str(error)):
                print(f"<3>{error}", flush=True)
        time.sleep(_ROUND_SECONDS)
    return 0
