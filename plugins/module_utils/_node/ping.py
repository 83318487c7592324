"""Prove fabric paths with full-size packets that may not be fragmented."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor

from .process import attempt
from .store import Json

_HEADERS = 28  # IPv4 and ICMP


def _crosses(path: Json, size: int) -> bool:
    """-r keeps the packet off every gateway, so it takes this subnet's interface or none."""
    options = ["-n", "-c", "1", "-W", "1", "-M", "do", "-s", str(size - _HEADERS), "-r", "-I", path["source"]]
    return attempt(["ping", *options, path["address"]]).returncode == 0


def _fault(path: Json, patience: float) -> str | None:
    deadline = time.monotonic() + patience
    mtu = path["mtu"]
    while not _crosses(path, mtu):
        if time.monotonic() > deadline:
            route = f"from {path['interface']} to {path['node']} ({path['address']})"
            if _crosses(path, 1280):
                return f"Small packets cross {route} and {mtu}-byte ones do not: an end or the switch has a lower MTU."
            return f"No packet crosses {route}: check the cable, and any firewall on either node."
        time.sleep(0.3)
    return None


def faults(paths: list[Json], patience: float) -> list[str]:
    with ThreadPoolExecutor(16) as pool:
        return [fault for fault in pool.map(lambda path: _fault(path, patience), paths) if fault]
