"""Find out whether a service can listen on a port."""

import errno
import re
import socket
from pathlib import Path

from ..base.process import attempt
from ..base.store import read_text


def _bind(family: socket.AddressFamily, port: int) -> None:
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        probe.bind(("", port))


def has_ipv6() -> bool:
    try:
        _bind(socket.AF_INET6, 0)
    except OSError:
        return False
    return True


def other_holder(port: int, unit: str, ipv6: bool = False) -> str:
    """Name the program that holds a port. Empty if the port is free, or if `unit` itself holds it."""
    try:
        for family in (socket.AF_INET, socket.AF_INET6) if ipv6 else (socket.AF_INET,):
            _bind(family, port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        holders = re.findall(r'"([^"]+)",pid=(\d+)', attempt(["ss", "-Htlnp", f"sport = :{port}"]).stdout)
        if not any(f"/{unit}.service" in (read_text(Path("/proc", pid, "cgroup")) or "") for _, pid in holders):
            return "{} (process {})".format(*holders[0]) if holders else "another program"
    return ""
