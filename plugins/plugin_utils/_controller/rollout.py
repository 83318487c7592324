"""Which nodes change together, in what order, and who takes which step. Pure, like the plan.

Nodes that are ranks of one replica, before or after the change, form a batch. A batch is stopped and switched as a
whole before any of it starts, so ranks of different deployments never meet.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from ...module_utils._node.store import Json
from .records import Record, Surveys


@dataclass(frozen=True)
class Rollout:
    """From what `surveys` found to the documents in `wanted`. A node that is to run nothing has none."""

    head: str
    units: list[str]
    surveys: Surveys
    wanted: Mapping[str, Json]
    base: Record | None  # the last accepted deployment
    target: Json  # how a node finds its wanted deployment: {"record": id}, or {"planned": True}
    intent: str | None
    drain_timeout: int
    margin: int | None = None  # None: speeds are not compared
    forced: Collection[str] = ()  # nodes that restart even if they seem right
    changes_fabric: bool = False
    lost: Collection[str] = ()  # nodes that do not answer
    unsure: Collection[str] = ()  # those of them that might start another deployment when they come back
    ties: Collection[list[str]] = ()  # the replicas that the lost nodes may take themselves to be part of

    @property
    def _gateway(self) -> Mapping[str, Json]:
        return dict(self.surveys[self.head]["gateway"]) if self.head in self.surveys else {}

    @property
    def _serves(self) -> bool:
        return "vllm-serve" in self.units

    @property
    def is_base(self) -> bool:
        """Whether what is wanted is what was last accepted."""
        entries = self.base.entries if self.base else {}
        return entries.keys() == self.wanted.keys() and all(entry["is_wanted"] for entry in entries.values())

    def _at_base(self, name: str) -> bool:
        entry = self.base.entries.get(name) if self.base else None
        return bool(entry and entry["is_present"] and name in self.surveys and self.surveys[name]["running"])

    def _proven_replicas(self) -> dict[str, Json]:
        """The documents of the leads whose replicas run the accepted deployment."""
        documents = self.base.documents if self.base else {}
        return {
            name: document
            for name, document in documents.items()
            if document["leads"] and all(self._at_base(n) and not self.surveys[n]["attempt"] for n in document["nodes"])
        }

    def readmitted(self) -> dict[str, str]:
        """Proven replicas that get no requests: a run died while it drained them, or the gateway is new."""
        return {
            name: _address(document)
            for name, document in self._proven_replicas().items()
            if self._gateway.get(name, {"held": True})["held"]
        }

    def _groups(self) -> list[list[str]]:
        documents = [*(survey["document"] for survey in self.surveys.values()), *self.wanted.values()]
        alone = [[name] for name in (*self.surveys, *self._gateway)]
        return _connected([*(document.get("nodes", []) for document in documents), *self.ties, *alone])

    def _restarts(self, group: list[str]) -> bool:
        here = [name for name in group if name in self.surveys]
        departed = not here and not set(group) & set(self.lost)
        return self.changes_fabric or departed or any(self.surveys[n]["stale"] or n in self.forced for n in here)

    def _takes_requests(self, group: list[str]) -> bool:
        held = {name for name, found in self._gateway.items() if found["held"]} - self.readmitted().keys()
        leads = [n for n in group if n in self.surveys and self.surveys[n]["running"] and n not in held]
        return any(self.surveys[name]["document"].get("leads") for name in leads)

    def _order(self) -> list[tuple[list[str], bool]]:
        """Whatever costs no request comes first, so that as many replicas as possible carry the rest."""
        groups = self._groups()
        if self.changes_fabric:
            return [([name for group in groups for name in group], True)]
        torn = [group for group in groups if set(group) & set(self.lost)]
        quiet = [group for group in groups if group not in torn and not self._restarts(group)]
        changing = [group for group in groups if group not in torn and group not in quiet]
        departed = [group for group in changing if not set(group) & set(self.surveys)]
        idle = [group for group in changing if group not in departed and not self._takes_requests(group)]
        busy = [group for group in changing if group not in departed and group not in idle]
        busy.sort(key=lambda group: any(self._gateway.get(name, {}).get("up") for name in group))
        order = [(group, self._restarts(group)) for group in torn]
        order += [([name for group in idle for name in group], True), ([n for group in quiet for n in group], False)]
        if not torn:  # with a replica out, the others go on serving as they are
            order += [(group, True) for group in (*busy, *departed)]
        return [(group, restart) for group, restart in order if group]

    def _comparable(self, lead: str) -> bool:
        """Another model, or the same on other nodes, may rightly be slower."""
        old, new = self.base.documents.get(lead) if self.base else None, self.wanted[lead]
        if self.margin is None or self.is_base or not old:
            return False
        return bool(old["model"]["path"] == new["model"]["path"] and old["nodes"] == new["nodes"])

    def _proof(self, name: str, restart: bool) -> Json:
        document = self.wanted.get(name, {})
        proven = self.is_base and not restart and name in self._proven_replicas()
        if not self._serves or not document.get("leads") or proven:
            return {"demands": None}
        compare_with = self.base.id if self.base and self._comparable(name) else None
        return {"demands": {"compare_with": compare_with, "margin": self.margin or 0}}

    def _batch(self, group: list[str], restart: bool) -> Json:
        """The request of each node that takes a step."""
        here = [name for name in group if name in self.surveys]
        whole, safe = not set(group) & set(self.lost), not set(group) & set(self.unsure)
        routed = [name for name in group if name in self._gateway or name in self.readmitted()]
        leads = {name: _address(self.wanted[name]) for name in group if self.wanted.get(name, {}).get("leads")}
        if not self._serves:
            leads = {name: address for name, address in leads.items() if name in routed}
        drop = [name for name in routed if name not in leads and name not in self.lost]
        measured = [name for name in leads if restart and whole and self._at_base(name) and self._comparable(name)]
        baseline = {name: {"record": self.base.id} for name in measured if self.base}
        covered = any(route["up"] and not route["held"] and name not in group for name, route in self._gateway.items())
        settled = all(self._gateway.get(name, {}).get("address") == leads[name] for name in leads)
        held = any(self._gateway.get(name, {}).get("held") for name in leads)
        switch = {"units": self.units, "restart": restart, "intent": self.intent, **self.target}
        at_head = [self.head] if self.head in self.surveys else []
        return {
            "nodes": here,
            "restart": restart,
            "fabric": self.changes_fabric,
            # The old speed is measured without clients if others take them, and else before the pause begins.
            "baseline": {} if covered else baseline,
            "drain": {n: {"replicas": routed, "timeout": self.drain_timeout} for n in at_head if restart and routed},
            "drained_baseline": baseline if covered else {},
            "switch": {name: switch for name in here if restart or self.surveys[name]["differs"]},
            "start": {name: {"units": self.units} for name in here if restart and safe},
            "prove": {
                name: {"units": self.units, "watch": self.surveys[name]["watch"], **self._proof(name, restart)}
                for name in here
                if whole
            },
            "admit": {
                name: {"add": leads, "drop": drop}
                for name in at_head
                if safe and (restart or drop or held or not settled)
            },
        }

    def batches(self) -> list[Json]:
        return [self._batch(group, restart) for group, restart in self._order()]

    def needs_accepting(self) -> bool:
        """Whether the nodes' histories lack anything once the batches are through."""
        if not self._serves:
            return False
        newest = {
            survey["history"][0]["id"] for n, survey in self.surveys.items() if n in self.wanted and survey["history"]
        }
        unsettled = any(survey["differs"] or survey["attempt"] for survey in self.surveys.values())
        return not (self.base and self.is_base and newest == {self.base.id}) or unsettled or self.changes_fabric


def _address(document: Json) -> str:
    return str(urlsplit(document["engine"]).netloc)


def _connected(groups: Iterable[list[str]]) -> list[list[str]]:
    """Merge the groups that share a member."""
    merged: list[list[str]] = []
    for group in filter(None, groups):
        touching = [other for other in merged if set(other) & set(group)]
        place = merged.index(touching[0]) if touching else len(merged)
        merged = [other for other in merged if other not in touching]
        merged.insert(place, list(dict.fromkeys(name for part in (*touching, group) for name in part)))
    return merged
