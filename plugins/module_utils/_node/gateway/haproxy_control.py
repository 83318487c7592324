"""Talk to a running HAProxy through its master's socket."""

import csv
import re
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from ..base.errors import NodeError
from .haproxy_config import BACKEND, ROUTER_CHECK, UNIT

_TIMEOUT_SECONDS = 30
_T = TypeVar("_T")
Table = dict[str, dict[str, str]]


def wait_for(answer: Callable[[], _T | None], failure: str) -> _T:
    """Poll `answer` and return its first result that is not None. `failure` goes into the error at a timeout."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while (value := answer()) is None:
        if time.monotonic() > deadline:
            raise NodeError(f"The gateway {failure} within {_TIMEOUT_SECONDS} s. See: journalctl -u {UNIT}")
        time.sleep(0.02)
    return value


def is_up(row: Mapping[str, str]) -> bool:
    return row.get("status", "").startswith(("UP", "DRAIN"))


def reaches_router(table: Table) -> bool:
    """Tell whether requests get to the replicas at all. A gateway that an earlier release set up may need no router."""
    return "router" not in table or is_up(table["router"])


class Master:
    def __init__(self, path: Path) -> None:
        self._path = path

    def _ask(self, command: str) -> str:
        """Send a command and return the answer. It is empty on an error, and while the master starts or reloads."""
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(2)
                connection.connect(str(self._path))
                connection.sendall(f"{command}\n".encode())
                connection.shutdown(socket.SHUT_WR)
                with connection.makefile(errors="replace") as stream:
                    return stream.read().strip()
        except OSError:
            return ""

    def running(self) -> bool:
        """Tell whether HAProxy runs. systemd removes the socket's folder when the unit stops, however it stops."""
        return self._path.exists()

    def description(self) -> str | None:
        """Return the `description` of the configuration that the current process has loaded."""
        found = re.search(r"^description: (\S+)", self._ask("@1 show info"), re.MULTILINE)
        return found[1] if found else None

    def _table(self, process: str) -> Table | None:
        """Return one process's statistics for each replica and the router; None while it starts or ends."""
        answer = self._ask(f"{process} show stat")
        if not answer.startswith("# pxname"):
            return None
        rows = csv.DictReader(answer.removeprefix("# ").splitlines())
        return {row["svname"]: row for row in rows if row["pxname"].startswith((BACKEND, ROUTER_CHECK))}

    def current(self) -> Table | None:
        """Return the replicas' statistics from the process that takes new requests; None if HAProxy does not run."""
        found = wait_for(lambda: self._tables(["@1"]), "did not tell its state")
        return found[0] if found else None

    def every(self) -> list[Table]:
        """Return the replicas' statistics from each process that carries requests, the current one first."""
        return wait_for(lambda: self._tables(self._workers()), "did not tell its state")

    def _workers(self) -> list[str]:
        return [f"@!{pid}" for pid in re.findall(r"^(\d+)\s+worker\b", self._ask("show proc"), re.MULTILINE)]

    def _tables(self, processes: list[str]) -> list[Table] | None:
        if not self.running():
            return []
        tables = [table for process in processes if (table := self._table(process)) is not None]
        return tables if processes and len(tables) == len(processes) else None

    def refusals(self) -> list[tuple[str, str, int]]:
        """Return the key, the status and the number of the requests that HAProxy has refused since its last reload."""
        found = re.findall(r" key=([\w.-]+):(\d+) .*http_req_cnt=(\d+)", self._ask("@1 show table refusals"))
        return [("" if key == "-" else key, status, int(count)) for key, status, count in found]

    def set_server(self, backend: str, server: str, setting: str) -> None:
        self._ask(f"@1 set server {backend}/{server} {setting}")
