"""Which port is cabled to which: pure functions, with no effect on the machine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lab.host import UsageError
from lab.layout import node_name

SWITCH = "switch"
SIZES = {"pair": range(1, 3), "ring": range(3, 5), SWITCH: range(1, 17)}


class Port(NamedTuple):
    """One QSFP port of one Spark."""

    node: int
    port: int

    def __str__(self) -> str:
        return f"{node_name(self.node)}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> Port:
        if match := re.fullmatch(r"spark([1-9][0-9]?):([01])", text):
            return cls(int(match[1]), int(match[2]))
        raise UsageError(f"{text!r} is not a port; write spark1:0 or spark1:1")


# Each cabled port and its far end, where None is the switch. A direct cable appears once from either end.
Cables = dict[Port, Port | None]


def choose(nodes: int | None, topology: str | None) -> tuple[int, str]:
    """Fill in whichever of the size and the topology is missing, and refuse a mismatch."""
    if nodes is None:
        nodes = 3 if topology == "ring" else 2
    if topology is None:
        topology = "pair" if nodes < 3 else "ring" if nodes == 3 else SWITCH
    if topology not in SIZES:
        raise UsageError(f"the topology is one of {', '.join(SIZES)}, not {topology!r}")
    if nodes not in (sizes := SIZES[topology]):
        raise UsageError(f"a {topology} takes {sizes[0]} to {sizes[-1]} nodes, not {nodes}")
    return nodes, topology


def unplug(cables: Cables, ports: Iterable[Port]) -> Cables:
    """Take away the cables that end in these ports."""
    gone = set(ports)
    return {near: far for near, far in cables.items() if near not in gone and far not in gone}


def plug(cables: Cables, near: Port, far: Port | None) -> Cables:
    """Add a cable, in place of any that were in its ports."""
    if near == far:
        raise UsageError(f"a cable cannot have both ends in {near}")
    if far is None:
        return {**unplug(cables, [near]), near: None}
    return {**unplug(cables, [near, far]), near: far, far: near}


def usual(nodes: int, topology: str) -> Cables:
    """Cable nodes 1 to N as the manual recommends: each direct cable joins a port 0 to a port 1."""
    if topology == SWITCH:
        return {Port(node, 0): None for node in range(1, nodes + 1)}
    if topology == "pair":
        return plug({}, Port(1, 0), Port(2, 1)) if nodes == 2 else {}
    cables: Cables = {}
    for node in range(1, nodes + 1):
        cables = plug(cables, Port(node, 0), Port(node % nodes + 1, 1))
    return cables


def grow(cables: Cables, nodes: Sequence[int], newcomer: int) -> Cables:
    """Cable one more node, moving as few cables as possible."""
    if None in cables.values():
        choose(len(nodes) + 1, SWITCH)
        return plug(cables, Port(newcomer, 0), None)
    if not nodes:
        return cables
    first, last = min(nodes), max(nodes)
    if first == last:
        return plug(cables, Port(first, 0), Port(newcomer, 1))
    choose(len(nodes) + 1, "ring")
    free = [Port(node, port) for node in sorted(nodes) for port in (0, 1) if Port(node, port) not in cables]
    if not free:
        # A closed ring opens between the last node and its lowest-numbered neighbour.
        free = list(min((far, near) for near, far in cables.items() if near.node == last and far))
    if len(free) != 2 or free[0].node == free[1].node:
        raise UsageError("the nodes form neither a chain nor a ring, so a new one has no place; cable them first")
    left, right = free
    return plug(plug(cables, right, Port(newcomer, 1 - right.port)), Port(newcomer, right.port), left)
