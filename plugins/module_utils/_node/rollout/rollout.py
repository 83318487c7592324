"""Which nodes change together, in what order, and who takes which step. Pure, like the plan.

Nodes that are ranks of one replica, before or after the change, form a batch. A batch is stopped and switched as a
whole before any of it starts, so ranks of different deployments never meet.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from ..schema.deployments import Outline
from ..schema.json_values import Json
from ..schema.step_records import BaselineRequest, Batch, Demands, SwitchRequest, Target, keys_of
from .records import Record, Surveys

BATCH_STEPS = ("baseline", "drain", "drained_baseline", "switch", "start", "prove", "admit")  # as in batch.yml


@dataclass(frozen=True)
class Rollout:
    """From what `surveys` found to the documents in `wanted`. A node that is to run nothing has none."""

    head: str
    units: list[str]
    surveys: Surveys
    wanted: Mapping[str, Outline]
    base: Record | None  # the last accepted deployment
    target: Target  # how a node finds its wanted deployment
    intent: str | None
    drain_timeout: int
    margin: int | None = None  # None: speeds are not compared
    forced: Collection[str] = ()  # nodes that restart even if they seem right
    changes_fabric: bool = False
    lost: Collection[str] = ()  # nodes that do not answer
    unsure: Collection[str] = ()  # those of them that might start another deployment when they come back
    ties: Collection[list[str]] = ()  # the replicas that the lost nodes may take themselves to be part of
    change: str | None = None  # the id of the nodes' note; None on the way back
    keeps_speed: bool = False  # the speed is compared although the deployment stays, as when the driver changes

    @cached_property
    def _gateway(self) -> Mapping[str, Json]:
        return routes(self.head, self.surveys)

    @property
    def _serves(self) -> bool:
        return "vllm-serve" in self.units

    @property
    def is_base(self) -> bool:
        """Whether what is wanted is what was last accepted."""
        entries = self.base.entries if self.base else {}
        return entries.keys() == self.wanted.keys() and all(entry["is_wanted"] for entry in entries.values())

    @property
    def replaces_base(self) -> bool:
        """Whether the owner has changed nothing, so that a rollback should still lead to the deployment before."""
        entries = self.base.entries if self.base else {}
        same = (entry["is_wanted"] or entry.get("is_renewed") for entry in entries.values())
        return entries.keys() == self.wanted.keys() and all(same)

    def _at_base(self, name: str) -> bool:
        entry = self.base.entries.get(name) if self.base else None
        return bool(entry and entry["is_present"] and name in self.surveys and self.surveys[name]["running"])

    def _proven_replicas(self) -> dict[str, Outline]:
        """Return the documents of the leads whose replicas run the accepted deployment."""
        documents = self.base.documents if self.base else {}
        return {
            name: document
            for name, document in documents.items()
            if document["leads"] and all(self._at_base(n) and not self.surveys[n]["attempt"] for n in document["nodes"])
        }

    def readmitted(self) -> dict[str, str]:
        """Return the proven replicas that get no requests: a run died while it drained them, or a gateway is new."""
        return {
            name: _address(document)
            for name, document in self._proven_replicas().items()
            if name not in self._gateway or self._gateway[name]["held"] or not self._gateway[name]["address"]
        }

    def _groups(self) -> list[list[str]]:
        documents = [*(survey["document"] for survey in self.surveys.values()), *self.wanted.values()]
        alone = [[name] for name in (*self.surveys, *self._gateway)]
        return connected([*(document.get("nodes", []) for document in documents), *self.ties, *alone])

    def _restarts(self, group: list[str]) -> bool:
        here = [name for name in group if name in self.surveys]
        departed = not here and not set(group) & set(self.lost)
        return self.changes_fabric or departed or any(self.surveys[n]["stale"] or n in self.forced for n in here)

    def _takes_requests(self, group: list[str]) -> bool:
        held = {name for name, found in self._gateway.items() if found["held"]} - self.readmitted().keys()
        leads = [n for n in group if n in self.surveys and self.surveys[n]["running"] and n not in held]
        return any(self.surveys[name]["document"].get("leads") for name in leads)

    def _order(self) -> list[tuple[list[str], bool]]:
        """Return the groups in order, and whether each restarts. Idle ones go first, to carry the others' load."""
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
        """Whether a replica has to keep its speed. Another model, or the same on other nodes, may be slower."""
        old, new = self.base.documents.get(lead) if self.base else None, self.wanted[lead]
        if self.margin is None or (self.is_base and not self.keeps_speed) or not old:
            return False
        return old["model"]["path"] == new["model"]["path"] and old["nodes"] == new["nodes"]

    def _leads(self, name: str) -> bool:
        return name in self.wanted and self.wanted[name]["leads"]

    def _demands(self, name: str, restart: bool, covered: bool) -> Demands | None:
        proven = self.is_base and not restart and name in self._proven_replicas()
        if not self._serves or not self._leads(name) or proven:
            return None
        # A replica that has requests already has shown its speed, and would now be measured beside its clients.
        admitted = not restart and not self._gateway.get(name, {"held": True})["held"]
        compare_with = self.base.id if self.base and self._comparable(name) and not admitted else None
        demands = Demands(compare_with=compare_with, margin=self.margin or 0)
        return demands | {"warm": True} if restart and (covered or not self.base) else demands

    def _batch(self, group: list[str], restart: bool) -> Batch:
        """Return the request of each node that takes a step."""
        here = [name for name in group if name in self.surveys]
        whole, safe = not set(group) & set(self.lost), not set(group) & set(self.unsure)
        routed = [name for name in group if name in self._gateway or name in self.readmitted()]
        leads = {name: _address(self.wanted[name]) for name in group if self._leads(name)}
        if not self._serves:
            leads = {name: address for name, address in leads.items() if name in routed}
        drop = [name for name in routed if name not in leads and name not in self.lost]
        # A role that changes only Ray proves nothing, so it gives requests to nothing but the accepted deployment.
        add = leads if self._serves or self.is_base else {}
        measured = [name for name in leads if restart and whole and self._at_base(name) and self._comparable(name)]
        baseline = {name: BaselineRequest(record=self.base.id) for name in measured if self.base}
        covered = any(route["up"] and not route["held"] and name not in group for name, route in self._gateway.items())
        settled = all(self._gateway.get(name, {}).get("address") == leads[name] for name in leads)
        held = any(self._gateway.get(name, {}).get("held") for name in leads)
        change = None if self.changes_fabric else self.change  # with a new fabric, only the start says so
        switch: SwitchRequest = {
            "units": self.units,
            "restart": restart,
            "intent": self.intent,
            "change": change,
            **keys_of(self.target),
        }
        fronts = gateways(self.head, self.surveys)
        return {
            "nodes": here,
            "restart": restart,
            "fabric": self.changes_fabric,
            # The old speed is measured without clients if others take them, and else before the pause begins.
            "baseline": {} if covered else baseline,
            "drain": {n: {"replicas": routed, "timeout": self.drain_timeout} for n in fronts if restart and routed},
            "drained_baseline": baseline if covered else {},
            "switch": {name: switch for name in here if restart or self.surveys[name]["differs"]},
            "start": {name: {"units": self.units, "change": self.change} for name in here if restart and safe},
            "prove": {
                name: {
                    "units": self.units,
                    "watch": self.surveys[name]["watch"],
                    "demands": self._demands(name, restart, covered),
                }
                for name in here
                if whole
            },
            "admit": {
                name: {"add": add, "drop": drop} for name in fronts if safe and (restart or drop or held or not settled)
            },
        }

    def batches(self) -> list[Batch]:
        return [self._batch(group, restart) for group, restart in self._order()]

    def restart_of(self, nodes: Collection[str]) -> Batch:
        """Return the batch that restarts the replicas on these nodes, and no other."""
        return self._batch([name for name in self.wanted if name in nodes], restart=True)

    def control_addresses(self, name: str) -> list[str]:
        """Return a node's control addresses after the change, at present, and in the accepted deployment."""
        accepted = self.base.documents if self.base else {}
        documents = (self.wanted.get(name), self.surveys[name]["document"], accepted.get(name))
        found = [*(each["addresses"].get(name) for each in documents if each), self.surveys[name].get("gateway_node")]
        return list(dict.fromkeys(filter(None, found)))

    def needs_accepting(self) -> bool:
        """Whether the nodes' histories lack anything once the batches are through."""
        if not self._serves:
            return False
        newest = {
            survey["history"][0]["id"] for n, survey in self.surveys.items() if n in self.wanted and survey["history"]
        }
        unsettled = any(survey["differs"] or survey["attempt"] for survey in self.surveys.values())
        return not (self.base and self.is_base and newest == {self.base.id}) or unsettled or self.changes_fabric


def gateways(head: str, surveys: Surveys) -> list[str]:
    """Return the nodes whose gateways a change has to steer."""
    return [name for name, survey in surveys.items() if name == head or "gateway_node" in survey]


def routes(head: str, surveys: Surveys) -> dict[str, Json]:
    """Return what the gateways together know of each replica. It has no `address` unless all have the same."""
    tables, joined = [surveys[name]["gateway"] for name in gateways(head, surveys)], {}
    for name in dict.fromkeys(name for table in tables for name in table):
        found = [table.get(name, {}) for table in tables]
        address, *others = {each.get("address") for each in found}
        flags = {flag: any(each.get(flag) for each in found) for flag in ("held", "up")}
        joined[name] = {"address": None if others else address, **flags}
    return joined


def _address(document: Outline) -> str:
    return urlsplit(document["engine"]).netloc


def connected(groups: Iterable[list[str]]) -> list[list[str]]:
    """Merge the groups that share a member."""
    merged: list[list[str]] = []
    for group in filter(None, groups):
        touching = [other for other in merged if set(other) & set(group)]
        place = merged.index(touching[0]) if touching else len(merged)
        merged = [other for other in merged if other not in touching]
        merged.insert(place, list(dict.fromkeys(name for part in (*touching, group) for name in part)))
    return merged
