"""Merge the nodes' batches of log lines by time."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from ....module_utils._node.schema.json_values import Json

HOLD_SECONDS = 1.5  # how long a line waits for an older one from another node


class Line(NamedTuple):
    time: float
    node: str
    unit: str
    message: str


class Merger:
    """Merges the nodes' lines by time. A node's own lines keep their order, even if its clock was set back."""

    def __init__(self, nodes: Sequence[str], backlog: int) -> None:
        self._held: dict[str, list[tuple[Line, float]]] = {node: [] for node in nodes}
        self.awaited = set(nodes)
        self.silent: dict[str, str] = {}
        self._backlog: int | None = backlog
        self._first: dict[str, list[Line]] = {}

    def add(self, batch: Json, now: float) -> str | None:
        """Take a node's batch. Return a notice if the node has stopped answering, or answers again."""
        node, notice = batch["node"], None
        lines = [Line(time, node, unit, text) for time, unit, text in batch.get("lines", ())]
        if node in self.awaited:
            self.awaited.remove(node)
            self._first[node] = lines
        else:
            self._held[node] += [(line, now) for line in lines]
        if "silent" in batch:
            notice = None if node in self.silent else f"{node} does not answer: {batch['silent']}"
            self.silent[node] = batch["silent"]
        elif self.silent.pop(node, None):
            notice = f"{node} answers again."
        return notice

    def due(self, now: float) -> list[Line]:
        """Return the lines to print now. There are none until each node has sent its backlog or has failed."""
        if self.awaited:
            return []
        ready: list[Line] = []
        if self._backlog is not None:
            ready = list(heapq.merge(*self._first.values()))[-self._backlog :] if self._backlog else []
            self._backlog, self._first = None, {}
        merged = list(heapq.merge(*self._held.values()))
        count = max((at + 1 for at, (_, arrived) in enumerate(merged) if now - arrived >= HOLD_SECONDS), default=0)
        self._held = {node: [item for item in merged[count:] if item[0].node == node] for node in self._held}
        return ready + [line for line, _ in merged[:count]]
