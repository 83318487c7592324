"""Work out the cluster's links from the peers that each port hears, or advise which cable goes where."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .....module_utils._node.schema.hardware import PORT_OF
from ...config.findings import Refusal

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
    """Return the cabling that the manual recommends."""
    _check_count(len(names), topology)
    if len(names) == 1:
        return Cabling("single", (), tuple(names))
    if topology == "ring" or (topology == "auto" and len(names) == 3):
        return Cabling("ring", tuple({a: 0, b: 1} for a, b in pairwise([*names, names[0]])), tuple(names))
    if len(names) == 2 and topology != "switch":
        return _shared(names, {names[0]: 0, names[1]: 1}, topology)  # it can grow into a ring without recabling
    return _shared(names, dict.fromkeys(names, 0), topology)


def is_crossed(cable: Link) -> bool:
    """Tell whether a cable joins a port 0 to a port 1, as each cable of a ring has to."""
    return set(cable.values()) == {0, 1}


def _shared(names: Sequence[str], link: Link, topology: str) -> Cabling:
    return Cabling("pair" if len(names) == 2 and topology != "switch" else "switch", (link,), tuple(names))


def _check_count(count: int, topology: str) -> None:
    if count > 1 and count not in {"pair": (2,), "ring": (3, 4)}.get(topology, (count,)):
        sizes = "two" if topology == "pair" else "three or four"
        raise Refusal(f"spark_topology is {topology}, which takes {sizes} nodes, and the inventory has {count}.")


def _segments(heard: Heard) -> list[set[End]]:
    """Return the sets of ports that hear each other."""
    segments: list[set[End]] = []
    for node, interfaces in heard.items():
        for interface, peers in interfaces.items():
            ends = {(node, PORT_OF[interface])} | {(peer, PORT_OF[theirs]) for peer, theirs in peers if peer in heard}
            touched = [segment for segment in segments if segment & ends]
            segments = [segment for segment in segments if not segment & ends] + [ends.union(*touched)]
    return [segment for segment in segments if len({node for node, _ in segment}) > 1]


def _links(names: Sequence[str], heard: Heard, in_use: Collection[End]) -> list[Link]:
    """Return one link per segment, those in use first. A node with both ports on a segment uses only one."""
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
    """Join the nodes into chains, using the cables that fit into one ring. Return the chains and those cables."""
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


def _ports(ends: Iterable[End], joint: str) -> str:
    return joint.join(f"{node} port {port}" for node, port in ends)


def _connected_ports(names: Sequence[str], heard: Heard) -> list[End]:
    """Return the ports that have a link, whatever is at its other end."""
    return [(name, port) for name in names for port in sorted({PORT_OF[interface] for interface in heard[name]})]


def _spare_port(node: str, lit: Collection[End]) -> End:
    return min((node, 0), (node, 1), key=lambda end: end in lit)


def _found(links: Sequence[Link], lit: Sequence[End], heard: Heard) -> str:
    parts = [
        _ports(link.items(), " to ") if len(link) == 2 else f"a switch with {_ports(link.items(), ', ')}"
        for link in links
    ]
    joined = {end for segment in _segments(heard) for end in segment}
    if stray := [end for end in lit if end not in joined]:
        parts.append(f"no other node of the inventory at the far end of {_ports(stray, ', ')}")
    return f"Found: {'; '.join(parts) or 'no link on any port'}."


def _steps(cables: Sequence[Sequence[End]], lit: Sequence[End]) -> str:
    """Describe how to plug these cables in. A cable with only one end given goes to the switch."""
    taken = [end for end in lit if any(end in cable for cable in cables)]
    steps = [f"unplug {_ports(taken, ', ')}"] if taken else []
    steps += [f"connect {_ports(cable, ' to ')}{' to the switch' if len(cable) == 1 else ''}" for cable in cables]
    return f"To mend it: {'; '.join(steps)}; then reboot those nodes. {_WHERE}"


def _ring_cabling(names: Sequence[str], chain: Sequence[str], cables: Sequence[Link]) -> Cabling:
    """Return the ring's cabling, ordered from the head towards its neighbour with the lower number."""
    head = chain.index(names[0])
    order = [*chain[head:], *chain[:head]]
    if names.index(order[1]) > names.index(order[-1]):
        order[1:] = order[:0:-1]
    return Cabling("ring", tuple(sorted(cables, key=lambda link: _link_order(order, link))), tuple(order))


def _missing_cables(names: Sequence[str], cables: Sequence[Link]) -> list[list[End]]:
    """List the cables that are missing from a ring of crossed cables, keeping those that fit into one."""
    chains, kept = _chains(names, [cable for cable in cables if is_crossed(cable)])
    used = {end for cable in kept for end in cable.items()}
    # A chain of crossed cables has port 0 free at one end, and port 1 at the other.
    chains = [chain[::-1] if (chain[-1], 0) in used else chain for chain in chains]
    return [[(before[-1], 0), (after[0], 1)] for before, after in pairwise([*chains, chains[0]])]


def crossing_steps(ring: Cabling) -> str:
    """Say how to recable a closed ring so that each cable joins a port 0 to a port 1."""
    return _steps(_missing_cables(ring.order, ring.links), [end for link in ring.links for end in link.items()])


def _pair_cable(names: Sequence[str], lit: Collection[End]) -> list[End]:
    """Choose a crossed cable for a pair, in the ports that are least in use."""
    options = ([(names[0], port), (names[1], 1 - port)] for port in (0, 1))
    return min(options, key=lambda cable: sum(end in lit for end in cable))


def _link_order(order: Sequence[str], link: Link) -> int:
    low, high = sorted(order.index(node) for node in link)
    return low if high == low + 1 else high


def _to_the_switch(names: Sequence[str], links: Sequence[Link], lit: Sequence[End]) -> str:
    switch = max(links, key=len, default={})
    if len(switch) > 2:
        steps = _steps([[_spare_port(name, lit)] for name in names if name not in switch], lit)
        return f"Keep the switch and VLAN that {_ports([next(iter(switch.items()))], '')} is on. {steps}"
    # Two nodes on a switch hear the same as two on a cable.
    note = " A cable that already goes to the switch can stay, on either port." if lit else ""
    return _steps([[(name, 0)] for name in names], lit) + note


def discover(names: Sequence[str], topology: str, heard: Heard, in_use: Collection[End] = ()) -> Cabling:
    """Work out the cabling, or refuse it. `names` is in `spark_node` order; `in_use` has the fabric's ports."""
    _check_count(len(names), topology)
    if len(names) == 1:
        return usual(names, topology)
    links = _links(names, heard, in_use)
    shared = next((link for link in links if len(link) == len(names)), None)
    if shared and topology == "ring":
        raise Refusal("spark_topology is ring, and all nodes hear each other through a switch. Set it to auto.")
    if shared:
        return _shared(names, shared, topology)
    lit = _connected_ports(names, heard)
    found = _found(links, lit, heard)
    if len(names) == 2 and topology != "switch":
        steps = _steps([_pair_cable(names, lit)], lit)
        raise Refusal(f"No QSFP cable joins {names[0]} and {names[1]}. {found}\n{steps}")
    cables = [link for link in links if len(link) == 2]
    # Four nodes are better off on a switch, unless a ring has been begun.
    looks_like_ring = cables == links and (len(names) == 3 or (len(names) == 4 and bool(cables)))
    if topology == "ring" or (topology == "auto" and looks_like_ring):
        chains, kept = _chains(names, cables)
        if len(kept) == len(names):
            return _ring_cabling(names, chains[0], kept)
        other = " If you mean to use a switch, set spark_topology to switch." if topology == "auto" else ""
        raise Refusal(f"The cables do not form a ring. {found}\n{_steps(_missing_cables(names, cables), lit)}{other}")
    raise Refusal(f"The nodes are not all on one switch and VLAN. {found}\n{_to_the_switch(names, links, lit)}")
