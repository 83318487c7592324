"""The fabric's part of the plan: addresses, the control network, what netplan has to change, and what forbids it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from netaddr import IPAddress, IPNetwork, IPSet

from ...module_utils._node import foreign_engines, paths
from ...module_utils._node.facts import Facts, Network
from ...module_utils._node.hardware import MTU, PORT_OF, PORTS
from ...module_utils._node.store import Json
from . import addressing, cabling, existing_fabric
from .addressing import Addresses, Half
from .cabling import Cabling
from .findings import Finding
from .settings import Settings


@dataclass(frozen=True)
class Control:
    """Where a node talks to Ray, Gloo and NCCL's bootstrap."""

    address: str
    interface: str


@dataclass(frozen=True)
class Fabric:
    cabling: Cabling
    halves: Addresses
    control: Mapping[str, Control]
    existing: str = "stop"  # spark_existing_fabric
    notes: Sequence[Finding] = ()  # about a fabric that is used as it is
    changes: bool = False


def interface_with(network: Network, address: str | None) -> str | None:
    holders = (
        name
        for name, found in network["interfaces"].items()
        for cidr in found["addresses"]
        if cidr.partition("/")[0] == address
    )
    return next(holders, None)


def management(network: Network) -> Control | None:
    """The node's address on the owner's network: on the default route's interface, else where SSH arrived."""
    for name in (*network["default_interfaces"], interface_with(network, network["ssh_address"])):
        if name and name != "lo" and network["interfaces"][name]["addresses"]:
            return Control(network["interfaces"][name]["addresses"][0].partition("/")[0], name)
    return None


def lay_out(settings: Settings, facts: Mapping[str, Facts], wiring: Cabling) -> Fabric:
    present = {name: addressing.addresses_in(facts[name]["network"]["netplan"]) for name in settings.names}
    numbers = {node.name: node.number for node in settings.nodes}
    halves = addressing.assign(settings.fabric_network, wiring.links, numbers, present)
    networks = {name: facts[name]["network"] for name in settings.names}
    notes: list[Finding] = []
    if settings.existing_fabric == "use":
        found, notes = existing_fabric.read(networks, wiring.links)
        halves = found or halves  # a refused plan goes on, to report the other problems too
    control = {}
    for name in settings.names:
        # No fabric address of a ring reaches all nodes.
        lan = management(facts[name]["network"]) if wiring.topology == "ring" else None
        own = Control(str(halves[name][0].address.ip), halves[name][0].interface) if halves[name] else None
        control[name] = lan or own or Control("127.0.0.1", "lo")
    changes = any(change(settings, halves[name], network) for name, network in networks.items())
    return Fabric(wiring, halves, control, settings.existing_fabric, notes, changes)


def find_cabling(settings: Settings, facts: Mapping[str, Facts]) -> Cabling:
    in_use = {
        (name, PORT_OF[interface])
        for name in settings.names
        for interface in addressing.addresses_in(facts[name]["network"]["netplan"]).keys() & PORT_OF.keys()
    }
    if settings.existing_fabric == "use":
        addressed = [
            (IPNetwork(address).is_link_local(), (name, PORT_OF[interface]))
            for name in settings.names
            for interface, found in facts[name]["network"]["interfaces"].items()
            for address in found["addresses"]
            if interface in PORT_OF
        ]
        in_use = {end for local, end in addressed if not local} or {end for _, end in addressed}
    heard = {name: facts[name]["heard"] for name in settings.names}
    return cabling.discover(settings.names, settings.topology, heard, in_use)


def _port_findings(name: str, network: Network) -> Iterator[Finding]:
    """Why a node's ports could not be cabled at all."""
    present = {interface: network["interfaces"].get(interface) for interface in PORT_OF}
    if not any(present.values()):
        yield Finding(
            "cabling",
            "fail",
            "It has no ConnectX interface. A Spark switches the adapter off while no cable is in.",
            "Plug the QSFP cable in and reboot.",
            name,
        )
    for halves in PORTS:
        off = [interface for interface in halves if (found := present[interface]) and not found["up"]]
        if off and not any(found and found["carrier"] for found in present.values()):
            remedy = f"Run `sudo ip link set {off[0]} up`, for both halves of the cabled port."
            yield Finding("cabling", "fail", f"{' and '.join(off)} is switched off.", remedy, name)


def _overlaps(halves: Sequence[Half], network: Network) -> Iterator[tuple[str, str]]:
    managed = {half.interface for half in halves} | addressing.addresses_in(network["netplan"]).keys()
    taken = [(cidr, name) for name, found in network["interfaces"].items() for cidr in found["addresses"]]
    # A VPN covers everything with two /1 routes; our /24s are more specific and harm nothing.
    taken += [(r["network"], r["interface"]) for r in network["routes"] if IPNetwork(r["network"]).prefixlen >= 8]
    for half in halves:
        clashes = [(c, name) for c, name in taken if name not in managed and IPSet([c]) & IPSet([half.address.cidr])]
        if clashes:
            yield (
                f"The fabric subnet {half.address.cidr} overlaps {clashes[0][0]} on {clashes[0][1]}.",
                "Set spark_fabric_network to a range that is free, such as 10.213.0.0.",
            )


def _carriers(network: Network, interface: str, depth: int = 4) -> set[str]:
    """An interface and those below it. The depth ends the circle that two veth peers form."""
    below = network["stacked"].get(interface, []) if depth else []
    return {interface}.union(*(_carriers(network, lower, depth - 1) for lower in below))


def _claimed(halves: Sequence[Half], network: Network) -> dict[str, list[str]]:
    """The planned interfaces that each of the owner's files names."""
    ours = {half.interface for half in halves}
    return {path: sorted(ours & set(names)) for path, names in network["foreign"].items() if ours & set(names)}


def _hazards(halves: Sequence[Half], network: Network) -> Iterator[tuple[str, str]]:
    ours = {half.interface for half in halves}
    for half in halves:
        if not (found := network["interfaces"].get(half.interface)) or not found["carrier"]:
            yield f"{half.interface}, one half of the cabled port, has no link.", "Reboot with the cable in."
    guarded = dict.fromkeys(network["default_interfaces"], "the default route")
    guarded[interface_with(network, network["ssh_address"]) or ""] = "this SSH connection"
    guarded = {lower: what for upper, what in guarded.items() for lower in _carriers(network, upper)}
    for interface in sorted(ours & guarded.keys()):
        yield (
            f"{interface} carries {guarded[interface]}, so it is not reconfigured.",
            "Reach the node through its RJ45 port or Wi-Fi, and keep the QSFP ports for the fabric.",
        )
    yield from _overlaps(halves, network)
    if halves and not network["has_netplan"]:
        yield "netplan is not installed.", "Install netplan.io."


def uncabled_findings(name: str, guess: Fabric, network: Network) -> Iterator[Finding]:
    """What can be said of a node while the cabling is wrong."""
    yield from _port_findings(name, network)
    lan = network.copy()
    lan["interfaces"] = {key: found for key, found in network["interfaces"].items() if key not in PORT_OF}
    lan["routes"] = [route for route in network["routes"] if route["interface"] not in PORT_OF]
    for message, remedy in _overlaps(guess.halves[name], lan):
        yield Finding("fabric", "fail", message, remedy, name)


def findings(name: str, fabric: Fabric, network: Network) -> Iterator[Finding]:
    yield from (note for note in fabric.notes if (note.node or fabric.cabling.order[0]) == name)
    for message, remedy in _hazards(fabric.halves[name], network) if fabric.existing != "use" else ():
        yield Finding("fabric", "fail", message, remedy, name)
    claimed = _claimed(fabric.halves[name], network)
    files = "; ".join(f"{path} already configures {', '.join(names)}" for path, names in claimed.items())
    if claimed and fabric.existing == "stop":
        remedy = (
            "Set spark_existing_fabric: use to keep that fabric as it is, or spark_existing_fabric: replace to take "
            "these interfaces over, with a backup that uninstall.yml puts back."
        )
        yield Finding("fabric", "fail", f"{files}.", remedy, name)
    elif claimed and fabric.existing == "replace":
        yield Finding("fabric", "warn", f"{files}.", "That part is removed, after a backup.", name)
    if fabric.changes and network["foreign_engines"]:
        yield Finding("fabric", "fail", foreign_engines.complaint(network["foreign_engines"]), "Stop it first.", name)
    lan = management(network)
    if fabric.cabling.topology == "ring" and (lan is None or IPAddress(lan.address).is_link_local()):
        message = "It has no IPv4 address outside the fabric, and the nodes of a ring meet on such a network."
        yield Finding("fabric", "fail", message, "Connect its RJ45 port to your LAN.", name)


def change(settings: Settings, halves: Sequence[Half], network: Network) -> Json | None:
    """What the netplan transaction has to do on a node; None if file and live state are right."""
    if settings.existing_fabric == "use":
        return None
    claimed = _claimed(halves, network) if settings.existing_fabric == "replace" else {}
    adopt = sorted({name for names in claimed.values() for name in names})
    netplan, sysctl = (addressing.netplan(halves), addressing.sysctl(halves)) if halves else (None, None)
    wanted = {half.interface: str(half.address) for half in halves}
    live = network["interfaces"]
    settled = not adopt and all(
        name in live and address in live[name]["addresses"] and live[name]["mtu"] == MTU
        for name, address in wanted.items()
    )
    if settled and (netplan, sysctl) == (network["netplan"], network["sysctl"]) and not network["netplan_unconfirmed"]:
        return None
    before = {name: address for name in adopt if name in live for address in live[name]["addresses"][:1]}
    before |= addressing.addresses_in(network["netplan"])
    return {
        "files": {str(paths.NETPLAN): netplan, str(paths.SYSCTL): sysctl},
        "addresses": wanted,
        "released": {name: address for name, address in before.items() if wanted.get(name) != address},
        "adopt": adopt,
        "confirm_timeout": settings.fabric_confirm_timeout,
    }


def paths_from(name: str, halves: Addresses) -> list[Json]:
    return [
        {
            "interface": mine.interface,
            "source": str(mine.address.ip),
            "node": peer,
            "address": str(theirs.address.ip),
            "mtu": min(mine.mtu, theirs.mtu),
        }
        for peer in halves
        for mine, theirs in addressing.between(halves, name, peer)
    ]
