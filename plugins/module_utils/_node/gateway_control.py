"""Talk to a running HAProxy through its master's socket."""

from __future__ import annotations

import csv
import re
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .errors import NodeError
from .gateway_config import BACKEND, UNIT

_PATIENCE = 15
_T = TypeVar("_T")


def wait_for(answer: Callable[[], _T | None], failure: str) -> _T:
    """The first answer that is not None."""
    deadline = time.monotonic() + _PATIENCE
    while (value := answer()) is None:
        if time.monotonic() > deadline:
            raise NodeError(f"The gateway {failure} within {_PATIENCE} s. See: journalctl -u {UNIT}")
        time.sleep(0.02)
    return value


class Master:
    def __init__(self, path: Path) -> None:
        self._path = path

    def _ask(self, command: str) -> str:
        """The answer, which is empty also while the master starts or reloads."""
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(5)
                connection.connect(str(self._path))
                connection.sendall(f"{command}\n".encode())
                connection.shutdown(socket.SHUT_WR)
                with connection.makefile(errors="replace") as stream:
                    return stream.read().strip()
        except OSError:
            return ""

    def running(self) -> bool:
        """systemd removes the socket's folder when the unit stops, however it stops."""
        return self._path.exists()

    def description(self) -> str | None:
        """That of the configuration which the current process has loaded."""
        found = re.search(r"^description: (\S+)", self._ask("@1 show info"), re.MULTILINE)
        return found[1] if found else None

    def _workers(self) -> list[str]:
        """The processes that carry requests, the current one first."""
        return re.findall(r"^(\d+)\s+worker\b", self._ask("show proc"), re.MULTILINE)

    def _tables(self) -> list[dict[str, dict[str, str]]] | None:
        if not self.running():
            return []
        answers = [self._ask(f"@!{pid} show stat") for pid in self._workers()]
        if not answers or not all(answer.startswith("# pxname") for answer in answers):
            return None  # a process is just starting or ending
        tables = [csv.DictReader(answer.removeprefix("# ").splitlines()) for answer in answers]
        return [{row["svname"]: row for row in table if row["pxname"] == BACKEND} for table in tables]

    def servers(self) -> list[dict[str, dict[str, str]]]:
        """The replicas' statistics in each process, the current one first. Empty if HAProxy does not run."""
        return wait_for(self._tables, "did not tell its state")

    def set_server(self, server: str, setting: str) -> None:
        self._ask(f"@1 set server {BACKEND}/{server} {setting}")
