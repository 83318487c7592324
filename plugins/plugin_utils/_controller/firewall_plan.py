"""Whom each node's firewall lets in, and what else on the node would stand in the cluster's way."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from netaddr import IPAddress, IPNetwork, IPSet

from ...module_utils._node.facts import Facts, Network
from ...module_utils._node.hardware import PORT_OF
from ...module_utils._node.store import Json
from .bandwidth_report import _FIRST_PORT
from .findings import Finding
from .settings import Settings


def _held(network: Network) -> Iterator[tuple[str, IPNetwork]]:
    for interface, found in network["interfaces"].items():
        if interface != "lo":
            yield from ((interface, IPNetwork(cidr)) for cidr in found["addresses"])


def _planned(node: Json) -> set[str]:
    return {cidr.partition("/")[0] for cidr in node["addresses"]}


def _deployed(node: Facts) -> set[str]:
    """What the present deployment uses and the node still has. An address that DHCP took may be a stranger's now."""
    units = (node["state"]["deployment"] or {}).get("units", {})
    used = {address for unit in units.values() for address in unit["needs"]["addresses"]}
    return used & {str(cidr.ip) for _, cidr in _held(node["network"])}


def _fabric_interfaces(network: Network, planned: Collection[str], deployed: Collection[str]) -> set[str]:
    """Idle ports count too: a node that joins on a new cable copies its files before the table is renewed."""
    held = list(_held(network))
    lan = {*network["default_interfaces"], *(name for name, cidr in held if str(cidr.ip) == network["ssh_address"])}
    owners = {name for name, cidr in held if str(cidr.ip) not in deployed and not cidr.is_link_local()}
    return ((PORT_OF.keys() - owners) | set(planned)) - lan


def _on_the_same_wire(used: Collection[str]) -> set[str]:
    """On a fabric that we did not set up, each half answers ARP for the other, so a peer may arrive at either."""
    ports = {PORT_OF[name] for name in used if name in PORT_OF}
    return {*used, *(name for name, port in PORT_OF.items() if port in ports)}


def _beside_the_fabric(node: Json, network: Network, deployed: set[str]) -> set[str]:
    """A node's addresses on the LAN, if it meets the others there. With Wi-Fi too, it may call from either."""
    used = {node["control_address"], *deployed} - _planned(node)
    lan = [cidr for name, cidr in _held(network) if name not in PORT_OF or name in network["default_interfaces"]]
    subnets = IPSet(cidr.cidr for cidr in lan if str(cidr.ip) in used)
    return ({node["control_address"]} & used) | {str(cidr.ip) for cidr in lan if cidr.ip in subnets}


def spec(name: str, settings: Settings, nodes: Mapping[str, Json], facts: Mapping[str, Facts], settled: bool) -> Json:
    """`nodes` is the plan's. Until it is `settled` that they run the plan, the old deployment is let in as well."""
    deployed = {node: _deployed(facts[node]) for node in nodes}
    interfaces = _fabric_interfaces(facts[name]["network"], nodes[name]["interfaces"], deployed[name])
    old = [(on, cidr) for on, cidr in _held(facts[name]["network"]) if str(cidr.ip) in deployed[name] and not settled]
    used = {*nodes[name]["interfaces"], *(on for on, _ in old if on in PORT_OF)}
    shares_a_wire = not interfaces.issuperset(_on_the_same_wire(used))
    cidrs = [IPNetwork(cidr) for on, cidr in nodes[name]["interfaces"].items() if on in interfaces]
    cidrs += [cidr for on, cidr in old if on in interfaces]
    peers: set[str] = set()
    for peer in nodes.keys() - {name}:
        former = set() if settled else deployed[peer]
        peers |= _beside_the_fabric(nodes[peer], facts[peer]["network"], former)
        if shares_a_wire:
            peers |= _planned(nodes[peer]) | former
    return {
        "interfaces": sorted(interfaces),
        "subnets": [str(subnet) for subnet in IPSet(cidr.cidr for cidr in cidrs).iter_cidrs()],
        "peers": sorted(peers, key=IPAddress),
        "open": [settings.api_port] if name == settings.head.name else [],
        "closed": [settings.engine_port, *([settings.watchdog_port] if settings.watchdog else [])],
        # The bandwidth check's servers run as another user, and on the fabric's addresses only.
        "own": sorted(_planned(nodes[name]), key=IPAddress),
        "closed_on_own": [_FIRST_PORT, _FIRST_PORT + len(PORT_OF) * len(nodes) - 1],
    }


def _ufw_lacks(ufw: Json, cabled: Mapping[str, str], wanted: Json) -> list[str]:
    """The commands that are still needed. Rules that are narrower than these are not looked into."""
    if not re.search(r"^Default: (deny|reject) \(incoming\)", ufw["status"], re.MULTILINE):
        return []
    added = set(re.findall(r"^ufw allow (?:log(?:-all)? )?(.+?)(?: comment .*)?$", ufw["added"], re.MULTILINE))
    sources = IPSet(found[1] for rule in added if (found := re.fullmatch(r"from ([\d./]+)", rule)))
    rules = [f"in on {name}" for name, cidr in sorted(cabled.items()) if IPNetwork(cidr).cidr not in sources]
    rules += [f"from {peer}" for peer in wanted["peers"] if peer not in sources]
    for port in wanted["open"]:
        if not any(re.search(rf"(^|\bport ){port}(/tcp| proto tcp)?$", rule) for rule in added):
            rules.append(f"{port}/tcp")
    return [f"sudo ufw allow {rule}" for rule in rules if rule not in added]


def findings(name: str, settings: Settings, cabled: Mapping[str, str], wanted: Json, found: Json) -> Iterator[Finding]:
    """`cabled` maps the node's fabric interfaces to their addresses; `found` is its `firewall.surroundings`."""
    if found["ufw"] and (commands := _ufw_lacks(found["ufw"], cabled, wanted)):
        message = "ufw denies incoming connections, and has no rule for some that the cluster needs."
        yield Finding("firewall", "warn", message, f"Run there: {'; '.join(commands)}", name)
    if settings.firewall and found["always_cookies"]:
        message = "net.ipv4.tcp_syncookies is 2, which hides a port's owner from the firewall: the LAN can reach Ray."
        yield Finding("firewall", "warn", message, "Set it to 1, the default.", name)
