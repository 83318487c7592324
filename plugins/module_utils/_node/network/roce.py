"""Read the RDMA byte and error counters of the QSFP interfaces."""

from collections.abc import Mapping
from pathlib import Path

from ..base.store import read_text
from ..schema.hardware import PORT_OF, rdma_name
from ..schema.json_values import Json

INFINIBAND = Path("/sys/class/infiniband")
_BYTES_PER_COUNT = 4  # the counters' unit, in bytes
_MLX5 = ("out_of_buffer", "out_of_sequence", "packet_seq_err", "local_ack_timeout_err", "rnr_nak_retry_err")
_ERRORS = ("counters/port_rcv_errors", "counters/link_downed", *(f"hw_counters/{name}" for name in _MLX5))
Counters = Mapping[str, tuple[int, int]]


def _ports(infiniband: Path) -> dict[str, Path]:
    named = {entry.name: entry.parents[2] for entry in infiniband.glob("*/device/net/*")}
    return {interface: named.get(interface, infiniband / rdma_name(interface)) / "ports/1" for interface in PORT_OF}


def errors(infiniband: Path = INFINIBAND) -> dict[str, dict[str, int]]:
    """Return each interface's counters of lost and refused packets, as far as its driver has them."""
    return {
        interface: {
            Path(name).name: int(text) for name in _ERRORS if (text := (read_text(port / name) or "").strip()).isdigit()
        }
        for interface, port in _ports(infiniband).items()
    }


def counters(infiniband: Path = INFINIBAND) -> Counters:
    """Return the bytes sent and received, for each interface whose RDMA port is active."""
    found = {}
    for interface, port in _ports(infiniband).items():
        sent, received = ((read_text(port / f"counters/port_{way}_data") or "").strip() for way in ("xmit", "rcv"))
        if "ACTIVE" in (read_text(port / "state") or "") and sent.isdigit() and received.isdigit():
            found[interface] = (int(sent) * _BYTES_PER_COUNT, int(received) * _BYTES_PER_COUNT)
    return found


def moved(before: Counters, after: Counters) -> dict[str, Json]:
    """Return the bytes that each interface sent and received between two readings."""
    return {
        name: {"sent": max(after[name][0] - sent, 0), "received": max(after[name][1] - received, 0)}
        for name, (sent, received) in before.items()
        if name in after
    }
