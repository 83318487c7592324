"""Describe the fabric as the nodes have it, for a check, or for a run that lacks a node and so leaves it as it is."""

from collections.abc import Mapping

from netaddr import IPNetwork

from .....module_utils._node.schema.facts import Facts, Network
from .....module_utils._node.schema.hardware import PORT_OF
from ...config.settings import SharedSettings
from . import addressing, fabric_plan
from .addressing import Half
from .cabling import Cabling
from .fabric_plan import Fabric


def halves(network: Network, in_use: str = "") -> list[Half]:
    """Return a node's fabric addresses: those in our netplan file, or else its owner's.

    Of the owner's, those without a link count only if the RDMA devices `in_use` have them, which also give the order.
    """
    if ours := addressing.addresses_in(network["netplan"]):
        return sorted((Half(name, IPNetwork(cidr), 0) for name, cidr in ours.items()), key=lambda half: half.address)
    live = [(in_use.find(found["rdma"] or "none"), name, found) for name, found in network["interfaces"].items()]
    return [
        Half(name, IPNetwork(found["addresses"][0]), 0, found["mtu"])
        for place, name, found in sorted(live, key=lambda each: (each[0], each[1].lower(), each[1].islower()))
        if name in PORT_OF and found["addresses"] and (found["carrier"] or place >= 0)
    ]


def _devices_in_use(node: Facts) -> str:
    units = (node["state"]["deployment"] or {}).get("units", {}).values()
    return " ".join(unit["env"].get("NCCL_IB_HCA", "") for unit in units)


def _control_addresses(facts: Mapping[str, Facts]) -> dict[str, str]:
    deployed = [(node["state"]["deployment"] or {}).get("addresses", {}) for node in facts.values()]
    tables = [*deployed, *(node["setup"]["members"] for node in facts.values())]
    return {name: address for table in tables for name, address in table.items()}


def absent_addresses(settings: SharedSettings, facts: Mapping[str, Facts]) -> dict[str, str]:
    """Return the control address of each absent node, as far as the others know it."""
    known = _control_addresses(facts)
    return {node.name: known[node.name] for node in settings.absent if node.name in known}


def read(settings: SharedSettings, facts: Mapping[str, Facts]) -> Fabric:
    """Return the fabric of the nodes that are present, without its links."""
    found = {name: halves(node["network"], _devices_in_use(node)) for name, node in facts.items()}
    known = _control_addresses(facts)
    on_lan = [name for name, own in found.items() if known.get(name) not in (None, *(str(h.address.ip) for h in own))]
    is_ring = len(settings.all_nodes) > 2 and bool(on_lan)
    topology = "ring" if is_ring else "pair" if len(settings.all_nodes) == 2 else "switch"
    wiring = Cabling(topology, (), tuple(facts))
    control = {name: fabric_plan.control_of(facts[name]["network"], own, wiring) for name, own in found.items()}
    return Fabric(wiring, found, control, settings.existing_fabric)
