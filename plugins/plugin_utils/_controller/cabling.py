"""From what each port hears to the links that the cluster uses, or to advice on which cable goes where."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, product

from ...module_utils._node.hardware import PORT_OF
from .findings import Refusal

End = tuple[str, int]  # a node and one of its ports
Link = Mapping[str, int]  # a cable or a switch: the port by which each node is on it
Heard = Mapping[str, Mapping[str, Sequence[Sequence[str]]]]
_WHERE = "Port 0 is the one beside the RJ45 socket."


@dataclass(frozen=True)
class Cabling:
    topology: str  # single, pair, ring or switch
    links: tuple[Link, ...]
    order: tuple[str, ...]  # the head first; in a ring, the order of the cables


def usual(names: Sequence[str], topology: str) -> Cabling:
    """The cabling that the manual recommends."""
    _check_count(len(names), topology)
    if len(names) == 1:
        return Cabling("single", (), tuple(names))
    if topology == "ring" or (topology == "auto" and len(names) == 3):
        return Cabling("ring", tuple({a: 0, b: 1} for a, b in pairwise([*names, names[0]])), tuple(names))
    return _shared(names, dict.fromkeys(names, 0), topology)


def _shared(names: Sequence[str], link: Link, topology: str) -> Cabling:
    return Cabling("pair" if len(names) == 2 and topology != "switch" else "switch", (link,), tuple(names))


def _check_count(count: int, topology: str) -> None:
    if count > 1 and count not in {"pair": (2,), "ring": (3, 4)}.get(topology, (count,)):
        sizes = "two" if topology == "pair" else "three or four"
        raise Refusal(f"spark_topology is {topology}, which takes {sizes} nodes, and the inventory has {count}.")


def _segments(heard: Heard) -> list[set[End]]:
    """The sets of ports that hear each other."""
    segments: list[set[End]] = []
    for node, interfaces in heard.items():
        for interface, peers in interfaces.items():
            ends = {(node, PORT_OF[interface])} | {(peer, PORT_OF[theirs]) for peer, theirs in peers if peer in heard}
            touched = [segment for segment in segments if segment & ends]
            segments = [segment for segment in segments if not segment & ends] + [ends.union(*touched)]
    return [segment for segment in segments if len({node for node, _ in segment}) > 1]


def _links(names: Sequence[str], heard: Heard, in_use: Collection[End]) -> list[Link]:
    """One link for each segment, those in use first. A node that is on it twice keeps to one port."""
    links = [
        {
            name: min((port for node, port in segment if node == name), key=lambda p: ((name, p) not in in_use, p))
            for name in names
            if any(node == name for node, _ in segment)
        }
        for segment in _segments(heard)
    ]
    return sorted(links, key=lambda link: (not set(link.items()) <= set(in_use), _rank(names, link)))


def _rank(names: Sequence[str], link: Link) -> list[tuple[int, int]]:
    return [(names.index(node), port) for node, port in link.items()]


def _chains(names: Sequence[str], cables: Sequence[Link]) -> tuple[list[list[str]], list[Link]]:
    """Join the nodes into chains with those cables that can be part of one ring, which are returned too."""
    chains = [[name] for name in names]
    kept: list[Link] = []
    for cable in cables:
        a, b = cable
        first, second = (next(chain for chain in chains if node in chain) for node in (a, b))
        if first is second and len(chains) > 1:
            continue
        kept.append(cable)
        if first is not second:
            chains.remove(second)
            first[:] = (first if first[-1] == a else first[::-1]) + (second if second[0] == b else second[::-1])
    return chains, kept


def _describe(link: Link) -> str:
    return " to ".join(f"{node} port {port}" for node, port in link.items())


def _ring(names: Sequence[str], links: Sequence[Link]) -> Cabling:
    chains, kept = _chains(names, [link for link in links if len(link) == 2])
    order = [node for chain in chains for node in chain]
    if len(kept) == len(names):
        order = order[order.index(names[0]) :] + order[: order.index(names[0])]
        if names.index(order[1]) > names.index(order[-1]):
            order[1:] = order[:0:-1]
        return Cabling("ring", tuple(sorted(kept, key=lambda link: _link_order(order, link))), tuple(order))
    free = [end for end in product(names, (0, 1)) if not any(end in cable.items() for cable in kept)]
    steps = [f"unplug {_describe(link)}" for link in links if link not in kept]
    for before, after in pairwise([*chains, chains[0]]):
        start = min(end for end in free if end[0] == before[-1])
        free.remove(start)
        stop = max(end for end in free if end[0] == after[0])
        free.remove(stop)
        steps.append(f"connect {_describe(dict([start, stop]))}")
    found = f"Found: {'; '.join(map(_describe, links))}." if links else "No cable joins two of the nodes."
    raise Refusal(f"The cables do not form a ring. {found} To close it, {', then '.join(steps)}. {_WHERE}")


def _link_order(order: Sequence[str], link: Link) -> int:
    low, high = sorted(order.index(node) for node in link)
    return low if high == low + 1 else high


def _no_shared_link(names: Sequence[str], links: Sequence[Link], heard: Heard) -> Refusal:
    def lit(node: str) -> str:
        ports = sorted({str(PORT_OF[interface]) for interface in heard[node]})
        return f"{node} has a link on port {' and '.join(ports)}" if ports else f"{node} has no link on either port"

    if len(names) == 2:
        return Refusal(
            f"No QSFP cable joins {names[0]} and {names[1]}: {lit(names[0])}, {lit(names[1])}. "
            f"Connect {_describe(dict.fromkeys(names, 0))}, then reboot both. {_WHERE}"
        )
    switch = max(links, key=len, default={})
    missing = [name for name in names if len(switch) < 3 or name not in switch]
    steps = "; ".join(f"connect {name} port 0 to the switch ({lit(name)})" for name in missing)
    return Refusal(f"{len(names)} nodes need one switch and one VLAN for all of them: {steps}. {_WHERE}")


def discover(names: Sequence[str], topology: str, heard: Heard, in_use: Collection[End] = ()) -> Cabling:
    """`names` is in `spark_node` order; `in_use` has the ports that already carry the fabric."""
    _check_count(len(names), topology)
    if len(names) == 1:
        return usual(names, topology)
    links = _links(names, heard, in_use)
    shared = next((link for link in links if len(link) == len(names)), None)
    if shared and topology == "ring":
        raise Refusal("spark_topology is ring, and all nodes hear each other through a switch. Set it to auto.")
    if shared:
        return _shared(names, shared, topology)
    direct = all(len(link) == 2 for link in links)
    if topology == "ring" or (topology == "auto" and len(names) in (3, 4) and direct):
        return _ring(names, links)
    raise _no_shared_link(names, links, heard)


def neighbours(cabling: Cabling) -> set[frozenset[str]]:
    return {frozenset(pair) for link in cabling.links for pair in combinations(link, 2)}
