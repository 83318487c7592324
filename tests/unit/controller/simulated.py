"""Nodes in memory that take the steps of an activation as the controller decides them."""

from dataclasses import dataclass, field

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import activation, activation_report
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.ledger import Ledger
from clusters import inventory

BATCH = ("baseline", "drain", "drained_baseline", "switch", "start", "prove", "admit")


class Killed(Exception):
    pass


class Failed(Exception):
    pass


def documents(names, size, version):
    groups = [names[first : first + size] for first in range(0, len(names), size)]
    shared = {"version": version, "release": version, "model": {"name": "m", "path": "/m"}, "cluster": names}
    return {
        name: shared | {"nodes": group, "leads": name == group[0], "engine": f"http://{group[0]}:1"}
        for group in groups
        for name in group
    }


@dataclass
class Node:
    document: dict = field(default_factory=dict)
    enabled: bool = False
    attempt: str | None = None
    history: list = field(default_factory=list)


class Cluster:
    def __init__(self, count, folder):
        self.settings, self.ledger = inventory(count), Ledger(str(folder))
        self.nodes = {name: Node() for name in self.settings.names}
        self.gateway, self.bad, self.fewest = {}, set(), None
        self._fault, self._lost, self._wanted = None, set(), {}

    def is_whole(self, lead):
        ranks = [self.nodes[name] for name in self.nodes[lead].document.get("nodes", [])]
        return self.nodes[lead].document.get("leads") and all(rank.enabled for rank in ranks)

    def answering(self):
        return [name for name, held in self.gateway.items() if not held and self.is_whole(name)]

    def _check(self):
        for node in self.nodes.values():
            peers = [self.nodes[name] for name in node.document["nodes"]] if node.enabled else []
            assert all(
                (peer.document["release"], peer.document["nodes"]) == (node.document["release"], node.document["nodes"])
                for peer in peers
                if peer.enabled
            ), "ranks of two deployments could meet"
        assert not {self.nodes[name].document["version"] for name in self.answering()} & self.bad
        self.fewest = min(len(self.answering()), 99 if self.fewest is None else self.fewest)

    def _target(self, name, request):
        stored = (entry["document"] for entry in self.nodes[name].history if entry["id"] == request.get("record"))
        return self._wanted[name] if request.get("planned") else next(stored, {} if "record" in request else None)

    def _survey(self, name, request):
        node, wanted = self.nodes[name], self._target(name, request)
        stale = wanted is not None and (wanted != node.document or node.enabled != bool(wanted))
        history = [
            entry | {"obstacle": "", "is_present": stored == node.document, "is_wanted": stored == wanted}
            for entry in node.history
            for stored in [entry["document"]]
        ]
        routes = {n: {"address": f"{n}:1", "held": held, "up": self.is_whole(n)} for n, held in self.gateway.items()}
        found = {"stale": ["vllm-serve"] * stale, "differs": stale, "document": node.document, "running": node.enabled}
        return {"survey": found | {"watch": {}, "history": history, "attempt": node.attempt, "gateway": routes}}

    def _take(self, step, name, request):
        node = self.nodes[name]
        if step == "survey":
            return self._survey(name, request)
        if step == "drain":
            self.gateway |= dict.fromkeys(set(request["replicas"]) & set(self.gateway), True)
        elif step == "switch":
            node.document, node.attempt = self._target(name, request), request["intent"] or node.attempt
            node.enabled = node.enabled and not request["restart"]
        elif step == "start":
            node.enabled = bool(node.document)
        elif step == "prove" and node.document.get("leads"):
            if not self.is_whole(name) or (request["demands"] and node.document["version"] in self.bad):
                raise Failed
        elif step == "admit":
            self.gateway = {n: held for n, held in self.gateway.items() if n not in request["drop"]}
            self.gateway |= dict.fromkeys(request["add"], False)
        elif step == "accept":
            ids = [entry["id"] for entry in node.history]
            older = node.history[ids.index(request["base"]) :] if request["base"] in ids else []
            new = {"id": request["id"], "generation": request["generation"], "document": node.document}
            node.history = [new, *(entry for entry in older if entry["id"] != request["id"])][:3]
        if step in ("accept", "settle"):
            node.attempt = None
        return {"watch": {}}

    def _step(self, step, batch=None):
        requests = {name: activation.request(self.ledger, step, batch, name) for name in self.nodes}
        for name, request in requests.items():
            if request is None:
                continue
            kind = self._fault.pop(0) if self._fault else None
            if kind == "kill":
                raise Killed
            try:
                if kind == "error" or name in self._lost:
                    raise Failed
                if kind == "lost":
                    self._lost.add(name)
                    self._take(step, name, request)
                    raise Failed
                result = self._take(step, name, request)
            except Failed:
                result = {"error": "it failed", "lost": name in self._lost}
            self.ledger.note(self.ledger.state["leg"], batch, step, name, result)
            self._check()

    def _batches(self, batches):
        for index in range(len(batches)):
            for step in BATCH:
                self._step(step, index)

    def run(self, version=None, size=None, fault=None, at=0):
        """site.yml, or without a version rollback.yml. `fault` strikes the call to a node that has the number `at`."""
        self._fault, self._lost, self.fewest = [None] * at + [fault], set(), None
        plan, units = None, ["vllm-serve"]
        if version:
            self._wanted = documents(self.settings.names, size, version)
            plan = {"nodes": {name: {"deployment": d} for name, d in self._wanted.items()}, "fabric_timing": {}}
            activation.begin(self.ledger, self.settings, units, {"planned": True}, "change")
        else:
            activation.begin(self.ledger, self.settings, units, None, "rollback")
            self._step("survey")
            activation.choose_rollback(self.ledger, self.settings)
        self._step("survey")
        batches = activation.forward(self.ledger, self.settings, plan)
        self._step("admit")
        self._batches(batches)
        self._step("accept")
        if activation.turn_back(self.ledger, self.settings):
            self._step("survey")
            self._batches(activation.back(self.ledger, self.settings))
            self._step("settle")
        return activation_report.report(self.ledger, version or "", "m")

    def serves(self, version, size):
        wanted = documents(self.settings.names, size, version)
        leads = sorted(name for name, document in wanted.items() if document["leads"])
        present = {name: node.document for name, node in self.nodes.items()}
        return present == wanted and sorted(self.gateway) == sorted(self.answering()) == leads
