"""How many bytes each half of the QSFP ports has carried over RDMA."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .hardware import PORT_OF, rdma_name
from .store import Json, read_text

INFINIBAND = Path("/sys/class/infiniband")
_WORD = 4  # the counters' unit, in bytes
Counters = Mapping[str, tuple[int, int]]


def counters(infiniband: Path = INFINIBAND) -> Counters:
    """Bytes sent and received, for each interface whose RDMA port is active."""
    named = {entry.name: entry.parents[2] for entry in infiniband.glob("*/device/net/*")}
    found = {}
    for interface in PORT_OF:
        port = named.get(interface, infiniband / rdma_name(interface)) / "ports/1"
        sent, received = ((read_text(port / f"counters/port_{way}_data") or "").strip() for way in ("xmit", "rcv"))
        if "ACTIVE" in (read_text(port / "state") or "") and sent.isdigit() and received.isdigit():
            found[interface] = (int(sent) * _WORD, int(received) * _WORD)
    return found


def moved(before: Counters, after: Counters) -> dict[str, Json]:
    return {
        name: {"sent": max(after[name][0] - sent, 0), "received": max(after[name][1] - received, 0)}
        for name, (sent, received) in before.items()
        if name in after
    }
