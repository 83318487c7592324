"""Plan the fabric: its addresses, the control network, the netplan changes, and the checks that block them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from netaddr import IPAddress, IPNetwork, IPSet

from .....module_utils._node.network import foreign_engines
from .....module_utils._node.schema import paths
from .....module_utils._node.schema.facts import Facts, Network
from .....module_utils._node.schema.hardware import LAN, MTU, PORT_OF, PORTS
from .....module_utils._node.schema.job_specs import FabricChange
from .....module_utils._node.schema.json_values import Json
from ...config.findings import Finding
from ...config.settings import Settings
from .. import templates
from . import addressing, cabling, existing_fabric
from .addressing import Addresses, Half
from .cabling import Cabling


@dataclass(frozen=True)
class Control:
    """The address and interface that a node uses for Ray, Gloo and NCCL's bootstrap."""

    address: str
    interface: str


@dataclass(frozen=True)
class Fabric:
    cabling: Cabling
    halves: Addresses
    control: Mapping[str, Control]
    existing: str = "stop"  # spark_existing_fabric
    notes: Sequence[Finding] = ()  # about a fabric that is used as it is
    changing: Sequence[str] = ()  # the nodes whose network has to change


def interface_with(network: Network, address: str | None) -> str | None:
    holders = (
        name
        for name, found in network["interfaces"].items()
        for cidr in found["addresses"]
        if cidr.partition("/")[0] == address
    )
    return next(holders, None)


def on_fabric(network: Network, address: str | None) -> bool:
    """Tell whether an address is on a QSFP port that does not also carry the default route."""
    name = interface_with(network, address)
    return name in PORT_OF and name not in network["default_interfaces"]


def management(network: Network) -> Control | None:
    """Find the node's address on the owner's network: by the default route, where SSH arrived, or on a LAN port."""
    ssh = network["ssh_address"]
    for name in (*network["default_interfaces"], not on_fabric(network, ssh) and interface_with(network, ssh), *LAN):
        if name and name != "lo" and (found := network["interfaces"].get(name)) and found["addresses"]:
            return Control(found["addresses"][0].partition("/")[0], name)
    return None


def control_of(network: Network, halves: Sequence[Half], wiring: Cabling) -> Control:
    lan = management(network) if wiring.topology == "ring" else None  # no fabric address of a ring reaches all nodes
    own = Control(str(halves[0].address.ip), halves[0].interface) if halves else None
    return lan or own or Control("127.0.0.1", "lo")


def lay_out(settings: Settings, facts: Mapping[str, Facts], wiring: Cabling) -> Fabric:
    present = {name: addressing.addresses_in(facts[name]["network"]["netplan"]) for name in settings.names}
    numbers = {node.name: node.number for node in settings.nodes}
    halves = addressing.assign(settings.fabric_network, wiring.links, numbers, present)
    networks = {name: facts[name]["network"] for name in settings.names}
    notes: list[Finding] = []
    if settings.existing_fabric == "use":
        found, notes = existing_fabric.read(networks, wiring.links)
        halves = found or halves  # a refused plan goes on, to report the other problems too
    control = {name: control_of(network, halves[name], wiring) for name, network in networks.items()}
    changing = [name for name, network in networks.items() if change(settings, halves[name], network)]
    return Fabric(wiring, halves, control, settings.existing_fabric, notes, changing)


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
    """Yield why a node's ports could not be cabled at all."""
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
    """Return an interface and those that it is stacked on. `depth` stops the cycle that two veth peers form."""
    below = network["stacked"].get(interface, []) if depth else []
    return {interface}.union(*(_carriers(network, lower, depth - 1) for lower in below))


def _claimed(halves: Sequence[Half], network: Network) -> dict[str, list[str]]:
    """Return the planned interfaces that each of the owner's files names."""
    ours = {half.interface for half in halves}
    return {path: sorted(ours & set(names)) for path, names in network["foreign"].items() if ours & set(names)}


def _sort_claims(halves: Sequence[Half], network: Network) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Return two groups of the owner's files: an existing fabric, and files without an address that override ours."""
    leased = {name for name, found in network["interfaces"].items() if found.get("leased")}
    addressless, claimed = network.get("addressless", {}), _claimed(halves, network)
    existing = {path: names for path, names in claimed.items() if path not in addressless or leased & set(names)}
    return existing, {path: names for path, names in claimed.items() if path not in existing and addressless[path]}


def _adopted(existing_fabric: str, halves: Sequence[Half], network: Network) -> dict[str, list[str]]:
    """Return the owner's files from which planned interfaces are removed, with those interfaces."""
    existing, in_the_way = _sort_claims(halves, network)
    return {"replace": existing | in_the_way, "stop": in_the_way}.get(existing_fabric, {})


def _cut_connections(halves: Sequence[Half], network: Network) -> Iterator[tuple[str, str]]:
    """Yield each QSFP interface whose change would cut the default route or SSH, and which of the two it cuts."""
    before, wanted = addressing.addresses_in(network["netplan"]), {h.interface: str(h.address) for h in halves}
    ssh = interface_with(network, network["ssh_address"])
    for name in sorted({*before, *wanted}):
        if any(name in _carriers(network, upper) for upper in network["default_interfaces"]):
            if before.get(name) != wanted.get(name):
                yield name, "the default route"
        elif ssh and name in _carriers(network, ssh) and wanted.get(name, "").split("/")[0] != network["ssh_address"]:
            yield name, "this SSH connection"


def _hazards(halves: Sequence[Half], network: Network) -> Iterator[tuple[str, str]]:
    for half in halves:
        if not (found := network["interfaces"].get(half.interface)) or not found["carrier"]:
            yield f"{half.interface}, one half of the cabled port, has no link.", "Reboot with the cable in."
    for interface, what in _cut_connections(halves, network):
        yield (
            f"{interface} carries {what}, which its change would cut.",
            "Reach the node through its RJ45 port or Wi-Fi, and keep the QSFP ports for the fabric.",
        )
    yield from _overlaps(halves, network)
    if halves and not network["has_netplan"]:
        yield "netplan is not installed.", "Install netplan.io."


def _describe(claimed: Mapping[str, list[str]]) -> str:
    return "; ".join(f"{path} already configures {', '.join(names)}" for path, names in claimed.items()) + "."


def _file_findings(name: str, fabric: Fabric, network: Network) -> Iterator[Finding]:
    """Yield findings about the owner's network configuration files."""
    existing, _ = _sort_claims(fabric.halves[name], network)
    adopted = _adopted(fabric.existing, fabric.halves[name], network)
    if existing and fabric.existing == "stop":
        remedy = (
            "Set spark_existing_fabric: use to keep that fabric as it is, or spark_existing_fabric: replace to take "
            "these interfaces over, with a backup that uninstall.yml puts back."
        )
        yield Finding("fabric", "fail", _describe(existing), remedy, name)
    elif adopted:
        yield Finding("fabric", "warn", _describe(adopted), "That part is removed, after a backup.", name)
    fault = network.get("netplan_fault", "")
    if fault and not any(path in fault for path in adopted):  # the change validates what is left of those
        yield Finding(
            "fabric",
            "fail" if name in fabric.changing else "warn",
            f"netplan rejects the configuration. {fault.rstrip('.')}.",
            "Mend or remove that file. A boot may pass over it, but `netplan apply` would drop every connection.",
            name,
        )


def uncabled_findings(name: str, guess: Fabric, network: Network) -> Iterator[Finding]:
    """Yield the findings about a node that can be made even though the cabling is wrong."""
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
    yield from _file_findings(name, fabric, network)
    if fabric.changing and network["foreign_engines"]:
        yield Finding("fabric", "fail", foreign_engines.complaint(network["foreign_engines"]), "Stop it first.", name)
    lan = management(network)
    if fabric.cabling.topology == "ring" and (lan is None or IPAddress(lan.address).is_link_local()):
        message = "It has no IPv4 address outside the fabric, and the nodes of a ring meet on such a network."
        yield Finding("fabric", "fail", message, "Connect its RJ45 port to your LAN.", name)


def netplan(halves: Sequence[Half]) -> str:
    return templates.render("qsfp_network", paths.NETPLAN.name, halves=halves)


def change(settings: Settings, halves: Sequence[Half], network: Network) -> FabricChange | None:
    """Return what the netplan transaction has to do on a node; None if file and live state are right."""
    if settings.existing_fabric == "use":
        return None
    adopt = sorted({name for names in _adopted(settings.existing_fabric, halves, network).values() for name in names})
    sysctl = templates.render("qsfp_network", paths.SYSCTL.name, halves=halves)
    texts = (netplan(halves), sysctl) if halves else (None, None)
    wanted = {half.interface: str(half.address) for half in halves}
    live = network["interfaces"]
    settled = not adopt and all(
        name in live and address in live[name]["addresses"] and live[name]["mtu"] == MTU
        for name, address in wanted.items()
    )
    if settled and texts == (network["netplan"], network["sysctl"]) and not network["netplan_unconfirmed"]:
        return None
    before = {name: address for name in adopt if name in live for address in live[name]["addresses"][:1]}
    before |= addressing.addresses_in(network["netplan"])
    return {
        "files": {str(paths.NETPLAN): texts[0], str(paths.SYSCTL): texts[1]},
        "addresses": wanted,
        "released": {name: address for name, address in before.items() if wanted.get(name) != address},
        "adopt": adopt,
        "confirm_timeout": settings.fabric_confirm_timeout,
    }


def ping_targets(name: str, halves: Addresses) -> list[Json]:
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
