"""Test fabric paths by pinging with full-size packets that may not be fragmented."""

import time
from concurrent.futures import ThreadPoolExecutor

from ..base.process import attempt
from ..schema.json_values import Json

_HEADERS = 28  # IPv4 and ICMP


def _ping_succeeds(path: Json, size: int) -> bool:
    """Tell whether an unfragmented packet crosses the path. With -r it cannot go through a router."""
    options = ["-n", "-c", "1", "-W", "1", "-M", "do", "-s", str(size - _HEADERS), "-r", "-I", path["source"]]
    return attempt(["ping", *options, path["address"]]).returncode == 0


def _fault(path: Json, patience: float) -> str | None:
    deadline = time.monotonic() + patience
    mtu = path["mtu"]
    while not _ping_succeeds(path, mtu):
        if time.monotonic() > deadline:
            route = f"from {path['interface']} to {path['node']} ({path['address']})"
            if _ping_succeeds(path, 1280):
                return f"Small packets cross {route} and {mtu}-byte ones do not: an end or the switch has a lower MTU."
            return f"No packet crosses {route}: check the cable, and any firewall on either node."
        time.sleep(0.3)
    return None


def faults(paths: list[Json], patience: float) -> list[str]:
    """Return a message for each path that carries no full-size packet within `patience` seconds."""
    with ThreadPoolExecutor(16) as pool:
        return [fault for fault in pool.map(lambda path: _fault(path, patience), paths) if fault]
