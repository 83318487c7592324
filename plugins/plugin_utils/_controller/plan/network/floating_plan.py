"""Choose each node's interface for spark_api_address, and check that the address can be used."""

from collections.abc import Iterator, Mapping

from netaddr import IPAddress, IPNetwork

from .....module_utils._node.network.observe_network import interface_towards
from .....module_utils._node.schema.facts import Facts, Network
from .....module_utils._node.schema.hardware import PORT_OF
from ...config.findings import Finding
from ...config.settings import Settings

# Not VRRP's own 224.0.0.18, so that a router of the LAN with the same id never takes us for its peer.
MULTICAST_GROUP = "224.0.0.180"
_CHOOSE = "Choose a free address of the Sparks' subnet, outside the range that the router hands out."


def interface(settings: Settings, network: Network) -> str | None:
    """Return the LAN interface that takes the address."""
    name = interface_towards(network, settings.api_address) if settings.api_address else None
    return None if name in PORT_OF and name not in network["default_interfaces"] else name


def holders(settings: Settings, facts: Mapping[str, Facts]) -> list[str]:
    here = {"address": settings.api_address, "is_here": True}
    return [name for name, node in facts.items() if node["network"].get("floating") == here]


def _fault(settings: Settings, network: Network, is_held: bool) -> str:
    address, name = IPAddress(str(settings.api_address)), interface(settings, network)
    own = {on: [*map(IPNetwork, found["addresses"])] for on, found in network["interfaces"].items() if on != "lo"}
    if not name:
        lan = ", ".join(str(cidr.cidr) for on, cidrs in own.items() for cidr in cidrs if on not in PORT_OF)
        return f"is outside this node's LAN ({lan or 'it has none'})"
    if any(cidr.ip == address for cidrs in own.values() for cidr in cidrs):
        return "is this node's own address"
    if any(address in (cidr.network, cidr.broadcast) for cidr in own[name]):
        return "stands for the whole subnet"
    if network.get("address_owner") and not is_held:
        return f"is in use, by the machine with the MAC address {network['address_owner']}"
    return ""


def findings(settings: Settings, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    is_held = bool(holders(settings, facts))
    for name, node in facts.items() if settings.api_address else ():
        if fault := _fault(settings, node["network"], is_held):
            yield Finding("gateway", "fail", f"spark_api_address {settings.api_address} {fault}.", _CHOOSE, name)
        elif node["network"]["ssh_address"] == settings.api_address:
            message = "It is reached at spark_api_address, which moves from node to node."
            yield Finding("gateway", "fail", message, "Set ansible_host to its own name or address.", name)
        elif str(interface(settings, node["network"])).startswith("wl"):
            message = "spark_api_address is on Wi-Fi, where three lost announcements move it and cut its connections."
            yield Finding("gateway", "warn", message, "Use the RJ45 port.", name)
