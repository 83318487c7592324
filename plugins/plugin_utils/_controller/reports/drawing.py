"""Draw the cabling as text. The picture grows downwards, so long names and many nodes do not distort it."""

from collections.abc import Mapping

from netaddr import IPNetwork

from ....module_utils._node.schema.hardware import PORTS
from ..plan.network.cabling import Link

Interfaces = Mapping[str, Mapping[str, str]]  # by node, the address of each interface


def _subnets(link: Link, interfaces: Interfaces) -> str:
    addresses = (interfaces[node].get(half) for node, port in link.items() for half in PORTS[port])
    return ", ".join(dict.fromkeys(str(IPNetwork(address).cidr) for address in addresses if address))


def _cable(link: Link, upper: str, lower: str, interfaces: Interfaces) -> list[str]:
    return [f"  | port {link[upper]}", f"  |   {_subnets(link, interfaces)}".rstrip(), f"  | port {link[lower]}"]


def _ring(links: list[dict[str, int]], interfaces: Interfaces) -> list[str]:
    node, left, lines = next(iter(interfaces)), list(links), []
    while left:
        link = next(link for link in left if node in link)
        left.remove(link)
        (peer,) = link.keys() - {node}
        lines += [f"[{node}]", *_cable(link, node, peer, interfaces)]
        node = peer
    # The last cable ends at the first node.
    return ["+----+", *(f"|  {line}" for line in (lines[-1], *lines[:-1])), "+----+"]


def draw(topology: str, links: list[dict[str, int]], interfaces: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Return the picture's lines, or none for a single node. A ring starts at the first node of `interfaces`."""
    if not links:
        return []
    if topology == "ring":
        return _ring(links, interfaces)
    (link,) = links
    if topology == "pair":
        upper, lower = link
        return [f"[{upper}]", *_cable(link, upper, lower, interfaces), f"[{lower}]"]
    return [
        f"(switch)  {_subnets(link, interfaces)}".rstrip(),
        *(f"  +-- port {port} [{node}]" for node, port in link.items()),
    ]
