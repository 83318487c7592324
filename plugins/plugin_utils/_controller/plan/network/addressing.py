"""Assign fabric addresses. Each link takes a slot of two /24s, one per half; the host number is 9 + spark_node."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import yaml
from netaddr import AddrFormatError, IPAddress, IPNetwork

from .....module_utils._node.schema.hardware import MTU, PORTS
from ...config.findings import Refusal
from .cabling import Link

_HOST_OFFSET = 9
_SLOTS = 4  # the most links that any topology has


@dataclass(frozen=True)
class Half:
    """A fabric interface with its address. Halves with the same `link` can reach each other."""

    interface: str
    address: IPNetwork
    link: int
    mtu: int = MTU


Addresses = Mapping[str, Sequence[Half]]


def _subnet(network: str, slot: int, half: int) -> IPNetwork:
    return IPNetwork(f"{IPAddress(int(IPNetwork(network).ip) + 256 * (2 * slot + half))}/24")


def _kept_slot(network: str, link: Link, present: Mapping[str, Mapping[str, str]]) -> int | None:
    """Return the slot that the ends of this link already share."""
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
    """Assign addresses to every link. An unmoved link keeps those in `present`, which is from our netplan files."""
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
    """Return the pairs of (node's half, peer's half) that share a subnet."""
    return [
        (mine, theirs)
        for mine in addresses[node]
        for theirs in addresses[peer]
        if node != peer and mine.address.cidr == theirs.address.cidr
    ]


def addresses_in(text: str | None) -> dict[str, str]:
    """Return each interface's address in our netplan file, or nothing if the file cannot be parsed."""
    try:
        ethernets = yaml.safe_load(text or "")["network"]["ethernets"]
        return {name: str(IPNetwork(entry["addresses"][0])) for name, entry in ethernets.items()}
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, AddrFormatError):
        return {}
