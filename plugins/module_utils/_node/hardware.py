"""A Spark's QSFP ports. Each is two interfaces ("halves"), one on each PCIe link."""

from __future__ import annotations

MTU = 9000
PORTS = (("enp1s0f0np0", "enP2p1s0f0np0"), ("enp1s0f1np1", "enP2p1s0f1np1"))
PORT_OF = {interface: port for port, halves in enumerate(PORTS) for interface in halves}


def rdma_name(interface: str) -> str:
    """The name that DGX OS gives an interface's RDMA device."""
    return "roce" + interface.removeprefix("en").rpartition("np")[0]
