"""List each node's system, GPU, memory, disks and cables, for the report of check.yml."""

from collections.abc import Mapping

from ....module_utils._node.base.store import human
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.hardware import PORT_OF, PORTS
from ....module_utils._node.schema.json_values import Json


def _cable(node: Facts, halves: tuple[str, ...]) -> str:
    """Say what is at the other end of a QSFP port."""
    ends = sorted({f"{peer} port {PORT_OF[theirs]}" for half in halves for peer, theirs in node["heard"].get(half, ())})
    lit = any(found["carrier"] for name, found in node["network"]["interfaces"].items() if name in halves)
    return f"to {', '.join(ends)}" if ends else "a link, but no node of the inventory" if lit else "no link"


def of(node: Facts) -> Json:
    host, gpu = node["host"], node["host"]["gpu"]
    return {
        **{key: host.get(key) for key in ("os", "kernel", "arch", "memory_total", "memory_available")},
        "gpu": gpu and gpu["name"],
        "driver": gpu and gpu["driver"],
        "driver_cuda": gpu and gpu["cuda"],
        "cuda_toolkit": host["nvcc"],
        "disks_free": {disk["mount"]: disk["free"] for disk in host["disks"].values()},
        "cabling": [_cable(node, halves) for halves in PORTS],
    }


def lines(stock: Mapping[str, Json]) -> list[str]:
    found = []
    for name, has in stock.items():
        rows = {
            "OS": f"{has['os']}, kernel {has['kernel']}, {has['arch']}",
            "Driver": f"{has['driver']}, for {has['gpu']}" if has["gpu"] else "no GPU found",
            "CUDA": f"toolkit {has['cuda_toolkit'] or 'not found'}, driver up to {has['driver_cuda'] or 'unknown'}",
            "Memory": f"{human(has['memory_total'])}, of which {human(has['memory_available'])} available",
            "Disk": "; ".join(f"{human(free)} free at {mount}" for mount, free in has["disks_free"].items()),
            "Cabling": "; ".join(f"port {port}: {end}" for port, end in enumerate(has["cabling"])),
        }
        found += [name, *(f"  {label:9}{value}" for label, value in rows.items()), ""]
    return found
