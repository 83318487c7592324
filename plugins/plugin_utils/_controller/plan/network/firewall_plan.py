"""Plan what each node's firewall allows, and find other settings on the node that would get in the way."""

import re
from collections.abc import Collection, Iterator, Mapping

from netaddr import IPAddress, IPNetwork, IPSet

from .....module_utils._node.schema import slots
from .....module_utils._node.schema.facts import Facts, Network, Setup
from .....module_utils._node.schema.hardware import PORT_OF
from .....module_utils._node.schema.json_values import Json, digest
from ...config.findings import Finding
from ...config.settings import Settings
from .. import templates
from .configured_fabric import absent_addresses
from .floating_plan import MULTICAST_GROUP

FIRST_BANDWIDTH_PORT = 18515


def _held(network: Network) -> Iterator[tuple[str, IPNetwork]]:
    for interface, found in network["interfaces"].items():
        if interface != "lo":
            yield from ((interface, IPNetwork(cidr)) for cidr in found["addresses"])


def _planned(node: Json) -> set[str]:
    return {cidr.partition("/")[0] for cidr in node["addresses"]}


def _deployed(node: Facts) -> set[str]:
    """Return the deployment's addresses that the node still has. DHCP may have given a lost one to another host."""
    units = (node["state"]["deployment"] or {}).get("units", {})
    used = {address for unit in units.values() for address in unit["needs"]["addresses"]}
    return used & {str(cidr.ip) for _, cidr in _held(node["network"])}


def _fabric_interfaces(network: Network, planned: Collection[str], deployed: Collection[str]) -> set[str]:
    """Return the interfaces to trust. Idle ports count: a new node copies over one before the rules are updated."""
    held = list(_held(network))
    ssh = {name for name, cidr in held if str(cidr.ip) == network["ssh_address"]}
    lan = {*network["default_interfaces"], *(ssh - PORT_OF.keys())}
    owners = {name for name, cidr in held if str(cidr.ip) not in deployed and not cidr.is_link_local()}
    return ((PORT_OF.keys() - owners) | set(planned)) - lan


def _on_the_same_wire(used: Collection[str]) -> set[str]:
    """Return `used` plus each port's other half. On the owner's fabric both answer ARP, so a peer may use either."""
    ports = {PORT_OF[name] for name in used if name in PORT_OF}
    return {*used, *(name for name, port in PORT_OF.items() if port in ports)}


def _lan_addresses(node: Json, network: Network, deployed: set[str]) -> set[str]:
    """Return a node's LAN addresses, if its peers reach it there. With Wi-Fi too, it may connect from either."""
    used = {node["control_address"], *deployed} - _planned(node)
    lan = [cidr for name, cidr in _held(network) if name not in PORT_OF or name in network["default_interfaces"]]
    subnets = IPSet(cidr.cidr for cidr in lan if str(cidr.ip) in used)
    return ({node["control_address"]} & used) | {str(cidr.ip) for cidr in lan if cidr.ip in subnets}


def spec(
    name: str,
    settings: Settings,
    nodes: Mapping[str, Json],
    facts: Mapping[str, Facts],
    settled: bool,
    numbers: Collection[int] = (0,),
) -> Json:
    """Return what a node's firewall allows. Unless `settled`, the old deployment's addresses are allowed too."""
    deployed = {node: _deployed(facts[node]) for node in nodes}
    interfaces = _fabric_interfaces(facts[name]["network"], nodes[name]["interfaces"], deployed[name])
    old = [(on, cidr) for on, cidr in _held(facts[name]["network"]) if str(cidr.ip) in deployed[name] and not settled]
    used = {*nodes[name]["interfaces"], *(on for on, _ in old if on in PORT_OF)}
    shares_a_wire = not interfaces.issuperset(_on_the_same_wire(used))
    cidrs = [IPNetwork(cidr) for on, cidr in nodes[name]["interfaces"].items() if on in interfaces]
    cidrs += [cidr for on, cidr in old if on in interfaces]
    closed = [settings.engine_port, *([settings.watchdog_port] if settings.watchdog else [])]
    is_taken = settings.metrics_port == settings.api_port or facts[name]["setup"].get("port_holders", {}).get(
        "gb10-metrics"
    )
    metrics = [] if is_taken else [settings.metrics_port]
    peers: set[str] = set()
    for peer in nodes.keys() - {name}:
        former = set() if settled else deployed[peer]
        peers |= _lan_addresses(nodes[peer], facts[peer]["network"], former)
        if shares_a_wire:
            peers |= _planned(nodes[peer]) | former
    own_subnets = IPSet(cidr.cidr for cidr in cidrs)
    peers |= {each for each in absent_addresses(settings, facts).values() if shares_a_wire or each not in own_subnets}
    return {
        "interfaces": sorted(interfaces),
        "subnets": [str(subnet) for subnet in own_subnets.iter_cidrs()],
        "peers": sorted(peers, key=IPAddress),
        "open": [settings.api_port] if name in settings.gateways else [],
        "closed": [slots.port(port, number) for number in sorted(numbers) for port in closed] + metrics,
        # The bandwidth check's servers run as another user, and on the fabric's addresses only.
        "own": sorted(_planned(nodes[name]), key=IPAddress),
        "closed_on_own": [FIRST_BANDWIDTH_PORT, FIRST_BANDWIDTH_PORT + len(PORT_OF) * len(settings.all_nodes) - 1],
    }


def rules(allowed: Json) -> str:
    """Return the nftables file for a `spec`. Each rule gets its digest as a comment, to tell what is loaded."""
    lines, chain = templates.render("firewall", "firewall.nft", **allowed).split("\n"), ""
    for index, line in enumerate(lines):
        if line.startswith("  chain "):
            chain = line.split()[1]
        elif re.match(r"    (?!type )", line):
            lines[index] += f' comment "{digest([chain, line.strip()])}"'
    return "\n".join(lines)


def rule_ids(text: str) -> list[str]:
    return re.findall(r'comment "(\w+)"', text)


def _ufw_lacks(ufw: Json, cabled: Mapping[str, str], wanted: Json, floats: bool) -> list[str]:
    """Return the `ufw allow` commands that are still needed. Existing rules that are narrower are ignored."""
    if not re.search(r"^Default: (deny|reject) \(incoming\)", ufw["status"], re.MULTILINE):
        return []
    added = set(re.findall(r"^ufw allow (?:log(?:-all)? )?(.+?)(?: comment .*)?$", ufw["added"], re.MULTILINE))
    sources = IPSet(found[1] for rule in added if (found := re.fullmatch(r"from ([\d./]+)", rule)))
    lacking = [f"in on {name}" for name, cidr in sorted(cabled.items()) if IPNetwork(cidr).cidr not in sources]
    lacking += [f"from {peer}" for peer in wanted["peers"] if peer not in sources]
    lacking += [f"to {MULTICAST_GROUP}"] * floats
    for port in wanted["open"]:
        if not any(re.search(rf"(^|\bport ){port}(/tcp| proto tcp)?$", rule) for rule in added):
            lacking.append(f"{port}/tcp")
    return [f"sudo ufw allow {rule}" for rule in lacking if rule not in added]


def findings(name: str, settings: Settings, cabled: Mapping[str, str], wanted: Json, found: Setup) -> Iterator[Finding]:
    """Yield what would defeat a node's firewall. `cabled` maps its fabric interfaces to their addresses."""
    for interface in wanted["interfaces"] if settings.firewall else ():
        if not re.fullmatch(r"[\w.-]{1,15}", interface, re.ASCII):
            message = f"The interface name {interface!r} cannot be used in a firewall rule."
            yield Finding("firewall", "fail", message, "Rename the interface.", name)
    if found["ufw"] and (commands := _ufw_lacks(found["ufw"], cabled, wanted, bool(settings.api_address))):
        message = "ufw denies incoming connections, and has no rule for some that the cluster needs."
        yield Finding("firewall", "warn", message, f"Run there: {'; '.join(commands)}", name)
    if settings.firewall and found["always_cookies"]:
        message = "net.ipv4.tcp_syncookies is 2, which hides a port's owner from the firewall: the LAN can reach Ray."
        yield Finding("firewall", "warn", message, "Set it to 1, the default.", name)
