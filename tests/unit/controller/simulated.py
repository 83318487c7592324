"""Nodes in memory that take the steps of an activation, in the order that the playbooks give.

The decisions are the product's: the controller's, and the watchdog's when no controller is left. So are the gateway's
record of holds and the nodes' notes, which are files here too, since a power cut has to leave them as a real one would.
"""

import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import jinja2
import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import haproxy_config, routing
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import change_note, steps
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.step_records import Planned
from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog import finishing
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.variables import COLLECTION
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import activation, activation_report
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.rollout_state import RolloutState
from clusters import inventory

_settings = cache(inventory)


class Killed(Exception):
    """The controller is gone, or the power of everything."""


class Failed(Exception):
    pass


@contextmanager
def folder_in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@cache
def tasks(file):
    return yaml.safe_load((COLLECTION / "roles/rollout/tasks" / file).read_text())


@cache
def _expression(text):
    return jinja2.Environment(undefined=jinja2.StrictUndefined).compile_expression(text.strip("{} "))


def documents(names, size, version):
    groups = [names[first : first + size] for first in range(0, len(names), size)]
    addresses = {name: f"10.0.0.{number}" for number, name in enumerate(names, 1)}
    shared = {"version": version, "release": version, "model": {"name": "m", "path": "/m"}, "cluster": names}
    shared["addresses"] = addresses
    return {
        name: shared | {"nodes": group, "leads": name == group[0], "engine": f"http://{addresses[group[0]]}:1"}
        for group in groups
        for name in group
    }


@dataclass
class Node:
    document: dict = field(default_factory=dict)
    enabled: bool = False
    attempt: str | None = None
    history: list = field(default_factory=list)
    starts: int = 0


class StateInMemory(RolloutState):
    """The product's RolloutState reads all its files for each question, which is too slow for thousands of runs."""

    decided = None

    def clear(self):
        self.decided, self._entries = {}, {}

    def decide(self, **decisions):
        self.decided = self.decided | decisions

    def note(self, leg, batch, step, node, result):
        self._entries[leg, batch, step, node] = {
            "leg": leg,
            "batch": batch,
            "step": step,
            "node": node,
            "result": result,
        }

    def entries(self, leg, step=None):
        return [entry for entry in self._entries.values() if entry["leg"] == leg and step in (None, entry["step"])]


class Cluster:
    def __init__(self, count, folder):
        self.settings, self.state = _settings(count), StateInMemory(str(folder))
        self.nodes = {name: Node() for name in self.settings.names}
        self.bad, self.fewest, self.calls, self.last_first = set(), None, [], False
        self._fault, self._lost, self._wanted, self._proved = None, set(), {}, set()
        self.gateway = {}  # read anew whenever its files may have changed
        self._disks = folder / "disks"
        shutil.rmtree(self._disks, ignore_errors=True)
        for name in self.nodes:
            (self._disks / name).mkdir(parents=True)
        self._places = haproxy_config.Places(*(self._disks / name for name in ("etc", "run/holds", "run/s", "holds")))

    @contextmanager
    def on(self, name):
        """Make the product's files those of one node."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(routing, "PLACES", self._places)
            patch.setattr(routing, "UNIT_FILE", self._disks / "unit")
            patch.setattr(change_note, "FILE", self._disks / name / "change.json")
            yield

    def note(self, name):
        with self.on(name):
            return change_note.read()

    def is_whole(self, lead):
        ranks = [self.nodes[name] for name in self.nodes[lead].document.get("nodes", [])]
        return self.nodes[lead].document.get("leads") and all(rank.enabled for rank in ranks)

    def answering(self):
        return [name for name, route in self.gateway.items() if not route["held"] and self.is_whole(name)]

    def _check(self):
        for node in self.nodes.values():
            peers = [self.nodes[name] for name in node.document["nodes"]] if node.enabled else []
            assert all(
                (peer.document["release"], peer.document["nodes"]) == (node.document["release"], node.document["nodes"])
                for peer in peers
                if peer.enabled
            ), "ranks of two deployments could meet"
        answering = self.answering()
        assert {repr(self.nodes[name].document) for name in answering} <= self._proved, "unproved, and gets requests"
        self.fewest = min(len(answering), 99 if self.fewest is None else self.fewest)

    def _target(self, name, request):
        if request.get("present"):
            return self.nodes[name].document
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
        routes = {lead: route | {"up": self.is_whole(lead)} for lead, route in self.gateway.items()}
        found = {"stale": ["vllm-serve"] * stale, "differs": stale, "document": node.document, "running": node.enabled}
        found |= {"noted": change_note.FILE.exists(), "arrived": change_note.arrived_at()}
        return {"survey": found | {"watch": {}, "history": history, "attempt": node.attempt, "gateway": routes}}

    def _switch(self, name, request, whole):
        node = self.nodes[name]
        change_note.arrive(None)
        if request["restart"]:
            node.attempt, node.enabled = request["intent"] or node.attempt, False
        if whole:
            node.document = self._target(name, request)
            change_note.arrive(request["change"])

    def _prove(self, name, request):
        document = self.nodes[name].document
        if not self.is_whole(name) or (request["demands"] and document["version"] in self.bad):
            raise Failed
        if request["demands"]:
            self._proved.add(repr(document))

    def _take(self, step, name, request):
        node = self.nodes[name]
        if step == "survey":
            return self._survey(name, request)
        if step in ("announce", "drain", "admit", "close"):
            return steps.STEPS[step](request)
        if step == "switch":
            self._switch(name, request, whole=True)
        elif step == "start":
            change_note.arrive(request["change"])
            node.starts += bool(node.document) and not node.enabled
            node.enabled = bool(node.document)
        elif step == "prove" and node.document.get("leads"):
            self._prove(name, request)
        elif step == "accept":
            ids = [entry["id"] for entry in node.history]
            older = node.history[ids.index(request["base"]) :] if request["base"] in ids else []
            new = {"id": request["id"], "generation": request["generation"], "document": node.document}
            node.history = [new, *(entry for entry in older if entry["id"] != request["id"])][:3]
        if step in ("accept", "settle"):
            node.attempt = None
        return {"watch": {}}

    def _meanwhile(self, event):
        """Let something happen while the present run is asleep."""
        asleep = self.state, self._wanted
        self.state = StateInMemory("")
        event()
        self.state, self._wanted = asleep

    def _call(self, step, name, request):
        kind = self._fault.pop(0) if self._fault else None
        if callable(kind):
            self._meanwhile(kind)
        self.calls.append((step, name))
        try:
            with self.on(name):
                if kind == "cut":
                    if step == "switch":
                        self._switch(name, request, whole=False)
                    shutil.rmtree(self._disks / "run", ignore_errors=True)
                if kind in ("kill", "cut"):
                    raise Killed
                if kind == "error" or name in self._lost:
                    raise Failed
                try:
                    change_note.require(request.get("note"))
                except NodeError:
                    raise Failed from None
                if kind == "lost":
                    self._lost.add(name)
                    self._take(step, name, request)
                    raise Failed
                return self._take(step, name, request)
        finally:
            if step in ("drain", "admit") or kind == "cut":
                with self.on(name):
                    self.gateway = routing.replicas()
            self._check()

    def _in_turn(self, requests):
        """The nodes take a step at the same time, so any of them may be the first."""
        return sorted(requests.items(), reverse=self.last_first)

    def _step(self, step, batch):
        requests = {name: activation.request(self.state, step, batch, name) for name in self.nodes}
        for name, request in self._in_turn(requests):
            if request is not None:
                try:
                    result = self._call(step, name, request)
                except Failed:
                    result = {"error": "it failed", "lost": name in self._lost}
                self.state.note(self.state.decided["leg"], batch, step, name, result)

    def _decide(self, decision, known):
        state, settings, plan = self.state, self.settings, known["plan"]
        match decision:
            case "begin":
                activation.begin(state, settings, known["units"], Planned(), "change")
            case "begin_survey":
                activation.begin(state, settings, known["units"], None, "rollback")
            case "choose_rollback":
                activation.choose_rollback(state, settings)
            case "forward" | "back":
                forward = decision == "forward"
                batches = activation.forward(state, settings, plan) if forward else activation.back(state, settings)
                return {"batches": [batch | {"index": index} for index, batch in enumerate(batches)], "gated": False}
            case "turn_back":
                return {"returning": activation.turn_back(state, settings)}
            case "report":
                known["report"] = activation_report.report(state, known["version"] or "", "m")
            case _:
                raise AssertionError(f"The playbooks have a decision that is not simulated: {decision}")
        return {}

    def _play(self, listed, known):
        """Follow the tasks of the role rollout. Those that take no step and decide nothing are passed over."""
        for task in listed:
            file = task.get("ansible.builtin.include_tasks") or task.get("ansible.builtin.import_tasks")
            step, decision = task.get("gb10.cluster._step"), task.get("gb10.cluster._rollout")
            if not (file or step or decision or "block" in task) or not _expression(task.get("when", "true"))(known):
                continue
            if step:
                self._step(step["step"], _expression(step.get("batch", "none"))(known))
            elif decision:
                known[task.get("register", "_")] = self._decide(decision["decision"], known)
            elif "loop" in task:
                for item in _expression(task["loop"])(known):
                    self._play(tasks(file), known | {task["loop_control"]["loop_var"]: item})
            else:
                self._play(tasks(file) if file else task["block"], known)

    def _expect(self, fault, at):
        self._fault, self._lost, self.fewest, self.calls = [None] * at + [fault], set(), None, []

    def run(self, version=None, size=None, fault=None, at=0, units=("vllm-serve",)):
        """site.yml, or without a version rollback.yml. `fault` strikes the call to a node that has the number `at`.

        "kill" ends the controller, and "cut" the power of everything. "error" fails a step, and "lost" a node.
        A function is called while the run sleeps.
        """
        self._expect(fault, at)
        known = {"ansible_check_mode": False, "version": version, "units": list(units), "plan": None}
        if version:
            self._wanted = documents(self.settings.names, size, version)
            known["plan"] = {
                "models": {"": {"nodes": {n: {"deployment": d} for n, d in self._wanted.items()}}},
                "fabric_timing": {},
            }
        self._play(tasks("serve.yml" if version else "rollback.yml"), known)
        return known["report"]

    def alone(self, fault=None, at=0):
        """Leave the nodes to their watchdogs. Return how the head's ends the change, or None if it knows of none."""
        self._expect(fault, at)
        note = self.note(self.settings.head.name)

        def take(step, requests):
            try:
                return {name: self._call(step, name, request) for name, request in self._in_turn(requests)}
            except Failed:
                raise finishing.StepError("a node: it failed") from None

        return note and finishing.finish(note, take, lambda _: None)

    def serves(self, version, size):
        wanted = documents(self.settings.names, size, version)
        leads = sorted(name for name, document in wanted.items() if document["leads"])
        present = {name: node.document for name, node in self.nodes.items()}
        return present == wanted and sorted(self.gateway) == sorted(self.answering()) == leads
