"""Check a ring's cables, LAN addresses and NCCL version."""

from collections.abc import Iterator, Mapping

from .....module_utils._node.base.lockfile import numbers
from .....module_utils._node.schema.facts import Facts
from .....module_utils._node.schema.hardware import PORT_OF
from .....module_utils._node.schema.json_values import Json
from ...config.findings import Finding
from ...config.settings import Settings
from . import cabling, fabric_plan
from .cabling import Cabling
from .fabric_plan import Fabric, netplan

MOVED_FIX = "Run site.yml, and reserve the address in your router."
_FIRST_WITH_RING_ROUTING = "2.30.7"


def is_square(wiring: Cabling, replica_size: int) -> bool:
    """Tell whether a replica is a ring of four, whose opposite nodes have no RDMA path."""
    return wiring.topology == "ring" and replica_size == 4


def routes_by_subnet(env: Mapping[str, str]) -> bool:
    return env.get("NCCL_IB_SUBNET_AWARE_ROUTING") == "1"


def nccl_findings(version: str | None) -> Iterator[Finding]:
    """Yield a failure if NCCL is too old for a ring. An unreadable version, such as a commit, is judged later."""
    if version and numbers(version) and numbers(version) < numbers(_FIRST_WITH_RING_ROUTING):
        yield Finding(
            "nccl",
            "fail",
            f"NCCL {version} cannot pick the port that reaches a peer in a ring; {_FIRST_WITH_RING_ROUTING} can.",
            "Leave spark_nccl_source and spark_nccl_ref at their defaults.",
        )


def _is_deployed(settings: Settings, facts: Mapping[str, Facts], fabric: Fabric) -> bool:
    """Tell whether the same ring has been set up before: the same nodes, on the same ports."""
    return all(
        ({*(node["state"]["deployment"] or {}).get("cluster", ())} == {*settings.names} or "slots" in node)
        and (fabric.existing == "use" or node["network"]["netplan"] == netplan(fabric.halves[name]))
        for name, node in facts.items()
    )


def findings(settings: Settings, facts: Mapping[str, Facts], fabric: Fabric) -> Iterator[Finding]:
    """Check a ring's cables, and advise reserving the LAN addresses that it is about to depend on."""
    if fabric.cabling.topology != "ring":
        return
    straight = [link for link in fabric.cabling.links if not cabling.is_crossed(link)]
    if straight and any(view.replica_size > 1 for view in settings.models):
        cables = "; ".join(" to ".join(f"{node} port {port}" for node, port in link.items()) for link in straight)
        yield Finding(
            "ring",
            "warn" if _is_deployed(settings, facts, fabric) else "fail",
            f"NCCL cannot use a ring unless each cable joins a port 0 to a port 1. These do not: {cables}.",
            cabling.crossing_steps(fabric.cabling),
        )
    leased = [
        f"{control.address} for {name}"
        for name, control in fabric.control.items()
        if (found := facts[name]["network"]["interfaces"].get(control.interface))
        and found.get("leased")
        and control.address != (facts[name]["state"]["deployment"] or {}).get("addresses", {}).get(name)
    ]
    if leased and any(view.replica_size > 1 for view in settings.models):
        message = "The nodes of a ring meet at their LAN addresses, and serving stops when DHCP changes one."
        yield Finding("addresses", "warn", message, f"In your router, reserve {', '.join(leased)}.")


def moved(name: str, status: Json) -> str | None:
    """Return a message if a node's status shows that it lost the LAN address at which the other ranks expect it."""
    old, network = (status["deployment"] or {}).get("address"), status["network"]
    if not old or not network or fabric_plan.interface_with(network, old):
        return None
    if status["deployment"]["interface"] in PORT_OF or not (lan := fabric_plan.management(network)):
        return None
    return f"{name}'s LAN address has changed from {old} to {lan.address}"
