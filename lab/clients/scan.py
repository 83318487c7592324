"""Scan a node's TCP ports from the lab's `lan` client, which has no route out of the lab."""

from __future__ import annotations

from collections.abc import Iterable

from lab.cluster import Lab

_SCAN = """
import socket, sys
for port in map(int, sys.argv[2:]):
    family, kind, _, _, address = socket.getaddrinfo(sys.argv[1], port, type=socket.SOCK_STREAM)[0]
    with socket.socket(family, kind) as client:
        client.settimeout(0.5)
        if not client.connect_ex(address):
            print(port)
"""


def open_ports(lab: Lab, address: str, ports: Iterable[int], client: str = "lan") -> set[int]:
    """Those of `ports` that accept a connection."""
    return set(map(int, lab.exec(client, "python3", "-c", _SCAN, address, *map(str, ports)).stdout.split()))
