"""Plan `spark_existing_fabric: use` from the addresses that the owner gave the cabled ports."""

from collections.abc import Iterator, Mapping, Sequence

from netaddr import IPNetwork

from .....module_utils._node.schema.facts import Network
from .....module_utils._node.schema.hardware import MTU, PORTS
from ...config.findings import Finding
from .addressing import Addresses, Half
from .cabling import Link

_REPLACE = "Mend that, or set spark_existing_fabric: replace."


def _offered(network: Network, port: int, link: int) -> list[Half]:
    return [
        Half(name, IPNetwork(address), link, found["mtu"])
        for name in PORTS[port]
        if (found := network["interfaces"].get(name)) and found["carrier"]
        for address in found["addresses"]
    ]


def _rails(offered: Mapping[str, Sequence[Half]]) -> list[dict[str, Half]]:
    """Return the subnets that all ends share, each on a half of its own. Link-local ones are the last resort."""
    rails: list[dict[str, Half]] = []
    subnets = dict.fromkeys(half.address.cidr for halves in offered.values() for half in halves)
    for subnet in sorted(subnets, key=lambda subnet: subnet.is_link_local()):
        rail = {
            node: half
            for node, halves in offered.items()
            for half in reversed(halves)
            if half.address.cidr == subnet and all(half.interface != other[node].interface for other in rails)
        }
        if len({half.address.ip for half in rail.values()}) == len(offered):
            rails.append(rail)
    return rails


def _warnings(halves: Sequence[Half], network: Network) -> Iterator[tuple[str, str]]:
    persistent = {name for names in network["foreign"].values() for name in names}
    for half in halves:
        if [other.link for other in halves].count(half.link) == 1:
            message = f"Only {half.interface} of its port has a shared subnet of its own, which limits the bandwidth."
            yield message, "Give each half its own subnet, or set spark_existing_fabric: replace."
        if half.mtu < MTU:
            yield f"{half.interface} has MTU {half.mtu}, and {MTU} is faster.", _REPLACE
        if half.address.is_link_local():
            yield f"{half.interface} has a link-local address; if a reboot changes it, serving stops.", _REPLACE
        elif half.interface not in persistent and half.interface not in (network["netplan"] or ""):
            yield f"No file gives {half.interface} its address, so a reboot may lose it.", _REPLACE


def read(networks: Mapping[str, Network], links: Sequence[Link]) -> tuple[Addresses | None, list[Finding]]:
    """Return the addresses in use, or None if they cannot carry the cluster; and what the owner should know."""
    halves: dict[str, list[Half]] = {node: [] for node in networks}
    faults = []
    for index, link in enumerate(links):
        offered = {node: _offered(networks[node], port, index) for node, port in link.items()}
        rails = _rails(offered)
        for node in link:
            halves[node] += [rail[node] for rail in rails]
        if not rails:
            ends = "; ".join(
                f"{node} port {port} has {', '.join(str(half.address) for half in offered[node]) or 'no address'}"
                for node, port in link.items()
            )
            message = f"spark_existing_fabric is use, and these ports share no subnet with distinct addresses: {ends}."
            faults.append(Finding("fabric", "fail", message, _REPLACE))
    for node, own in halves.items():
        subnets = [half.address.cidr for half in own]
        for subnet in sorted({subnet for subnet in subnets if subnets.count(subnet) > 1}):
            message = f"Both of its ports are in {subnet}, and each cable needs its own subnet."
            faults.append(Finding("fabric", "fail", message, _REPLACE, node))
    if faults:
        return None, faults
    return halves, [
        Finding("fabric", "warn", message, remedy, node)
        for node, own in halves.items()
        for message, remedy in _warnings(own, networks[node])
    ]
