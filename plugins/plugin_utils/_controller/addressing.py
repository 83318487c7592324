"""Fabric addresses. Each link takes a slot of two /24s, one for each half; a node's host number is 9 + spark_node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import yaml
from netaddr import AddrFormatError, IPAddress, IPNetwork, IPSet

from ...module_utils._node.hardware import MTU, PORTS
from .cabling import Link
from .findings import Refusal

_HEADER = "# Written by gb10.cluster, format 1. The next run of site.yml replaces any edit.\n"
_HOST_OFFSET = 9
_SLOTS = 4  # the most links that any topology has
_UNUSABLE = IPSet(["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"])


@dataclass(frozen=True)
class Half:
    """One addressed interface. `link` tells which others it can reach."""

    interface: str
    address: IPNetwork
    link: int
    mtu: int = MTU


Addresses = Mapping[str, Sequence[Half]]


def check_network(text: str) -> str:
    try:
        network = IPNetwork(text, version=4)
    except (AddrFormatError, ValueError):
        network = None
    if network is None or text.count(".") != 3 or int(network.ip) % 256 or network.ip in _UNUSABLE:
        raise ValueError(f"is '{text}', and must be where the fabric's /24s start, such as 192.168.100.0")
    return text


def _subnet(network: str, slot: int, half: int) -> IPNetwork:
    return IPNetwork(f"{IPAddress(int(IPNetwork(network).ip) + 256 * (2 * slot + half))}/24")


def _kept_slot(network: str, link: Link, present: Mapping[str, Mapping[str, str]]) -> int | None:
    """The slot that the ends of this link already share."""
    votes = Counter(
        slot
        for node, port in link.items()
        for slot in range(_SLOTS)
        if (address := present.get(node, {}).get(PORTS[port][0])) and IPNetwork(address) == _subnet(network, slot, 0)
    )
    return next((slot for slot, ends in sorted(votes.items(), key=lambda vote: (-vote[1], vote[0])) if ends > 1), None)


def assign(
    network: str, links: Sequence[Link], numbers: Mapping[str, int], present: Mapping[str, Mapping[str, str]]
) -> Addresses:
    """Address every link. `present` has each node's addresses in our netplan file: an unmoved link keeps them."""
    slots: dict[int, int] = {}
    for index, link in enumerate(links):
        slot = _kept_slot(network, link, present)
        if slot is not None and slot not in slots.values():
            slots[index] = slot
    for index in range(len(links)):
        slots.setdefault(index, next(slot for slot in count() if slot not in slots.values()))
    bounds = IPNetwork(network)
    halves: dict[str, list[Half]] = {node: [] for node in numbers}
    for index, slot in sorted(slots.items(), key=lambda entry: entry[1]):
        if bounds.prefixlen < 24 and _subnet(network, slot, 1) not in bounds:
            raise Refusal(f"spark_fabric_network {network} is too small: {len(links)} links take two /24s each.")
        for node, port in links[index].items():
            for half, interface in enumerate(PORTS[port]):
                host = _subnet(network, slot, half)[_HOST_OFFSET + numbers[node]]
                halves[node].append(Half(interface, IPNetwork(f"{host}/24"), index))
    return halves


def between(addresses: Addresses, node: str, peer: str) -> list[tuple[Half, Half]]:
    """The pairs of (node's half, peer's half) that share a subnet."""
    return [
        (mine, theirs)
        for mine in addresses[node]
        for theirs in addresses[peer]
        if node != peer and mine.address.cidr == theirs.address.cidr
    ]


def netplan(halves: Sequence[Half]) -> str:
    """No renderer is named: at the top of a file it would apply to the owner's other interfaces too."""
    ethernets = {
        half.interface: {
            "addresses": [str(half.address)],
            "mtu": MTU,
            "dhcp4": False,
            "dhcp6": False,
            "accept-ra": False,
            "link-local": [],
            "optional": True,
        }
        for half in halves
    }
    body = yaml.safe_dump({"network": {"version": 2, "ethernets": ethernets}}, sort_keys=False)
    return _HEADER + body


def sysctl(halves: Sequence[Half]) -> str:
    """Both halves share one wire. By default each answers ARP for the other, and a peer then sends to the wrong one."""
    lines = [
        f"-net.ipv4.conf.{half.interface}.{setting}\n"
        for half in halves
        for setting in ("arp_ignore = 1", "arp_announce = 2")
    ]
    return _HEADER + "".join(lines)


def addresses_in(text: str | None) -> dict[str, str]:
    """Each interface's address in our netplan file. One that was edited beyond reading has none."""
    try:
        ethernets = yaml.safe_load(text or "")["network"]["ethernets"]
        return {name: str(IPNetwork(entry["addresses"][0])) for name, entry in ethernets.items()}
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, AddrFormatError):
        return {}
