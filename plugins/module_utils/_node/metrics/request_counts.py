"""Count the gateway's requests by key, model and status, from its log."""

import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterable
from typing import NoReturn

from ..gateway.haproxy_config import UNIT

_LINE = re.compile(r"\S+ key=(\S+) model=(.*) \S+ \S+ (-?\d+) \S+/\S+ -?\d+ ms \S+")  # haproxy.cfg's log-format


class RequestCounts:
    def __init__(self, keys: Iterable[str], models: Iterable[str]) -> None:
        # Prometheus cannot tell a counter's first value from no change, so the usual ones begin at zero.
        self._counts = Counter({(key, model, "200"): 0 for model in models for key in keys})
        self._lock = threading.Lock()

    def take(self, line: str) -> None:
        """Count one line of the gateway's log, if it records a request."""
        if found := _LINE.fullmatch(line.rstrip()):
            key, model, status = ("" if field in ("-", "-1") else field for field in found.groups())
            with self._lock:
                self._counts[key, model, status] += 1

    def rows(self) -> list[tuple[str, str, str, int]]:
        with self._lock:
            return [(*labels, count) for labels, count in self._counts.items()]

    def follow(self) -> NoReturn:
        command = ["journalctl", "--follow", "--lines=0", "--all", "--output=cat", f"_SYSTEMD_UNIT={UNIT}.service"]
        while True:
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as journal:
                for line in journal.stdout or ():
                    self.take(line)
            time.sleep(5)
