"""Follow a changing playbook's events: which phase each node is in, and what the run has said and found."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from . import wording
from .runner import Event, printable, text

# The lines of _controller/following.py and action/_step.py.
_WAITING = re.compile(r"  (\S+)(?: \[\d+:\d\d\]|:(?= connection lost)) (.*)", re.DOTALL)
_FAILED_STEP = re.compile(r"  (\S+) failed: (.*)", re.DOTALL)
_WARNING = re.compile(r"^\[WARNING\]: (.*(?:\n(?!\[|\w+: \[|Origin: ).+)*)", re.MULTILINE)
_CONCLUDING = {"_rollout", "_farewell", "_leaving"}
_FOR_ALL = {"_inventory", "_plan", "_gate", *_CONCLUDING}  # run once on the controller, in some node's name
_NO_WORK = {"validate_argument_spec", "set_fact", "include_tasks", "include_role", "_rollout", "_leaving"}
_BYSTANDER = "Stopped waiting, because another node has failed."


@dataclass
class Row:
    """One node in one phase. `state` is running, done, failed or interrupted."""

    node: str
    phase: str
    began: float
    ended: float
    detail: str = ""
    state: str = "running"
    busy: bool = False
    worked: bool = False
    changed: bool = False
    stage: str = "starting the engine"


@dataclass(frozen=True)
class Trouble:
    node: str | None
    task: str
    message: str


class View(Protocol):
    def news(self, row: Row) -> None:
        """A row has a new detail from its node."""

    def closed(self, row: Row) -> None: ...

    def say(self, words: str, style: str = "") -> None: ...


class Progress:
    def __init__(self, view: View) -> None:
        self._view = view
        self.open: dict[str, Row] = {}
        self.rows: list[Row] = []
        self.troubles: list[Trouble] = []
        self.warnings: list[str] = []
        self.conclusion: list[str] = []
        self.changed: dict[str, int] = {}
        self.plan: Mapping[str, Any] = {}
        self.report: Mapping[str, Any] = {}

    def take(self, event: Event) -> None:
        kind, data = event["event"], event.get("event_data", {})
        action, words = data.get("task_action", "").rpartition(".")[2], text(event)
        for warning in _WARNING.findall(words):
            if warning not in self.warnings:
                self.warnings.append(warning)
                self._view.say(f"Warning: {warning}", "yellow")
        if kind == "runner_on_start" and action not in _NO_WORK:
            self._start(data)
        elif kind in ("runner_on_ok", "runner_on_skipped", "runner_on_failed", "runner_on_unreachable"):
            self._result(kind.removeprefix("runner_on_"), action, data)
        elif kind.endswith("on_file_diff") and words.strip():
            self._view.say(words.strip("\n"))
        elif kind == "verbose" and words.strip() and not event.get("verbosity") and not _WARNING.match(words):
            self._said(action, words)

    def close(self, state: str = "done") -> None:
        for node in list(self.open):
            self._close(node, state)

    def _close(self, node: str, state: str = "done") -> None:
        row = self.open.pop(node, None)
        if row and (row.worked or (row.busy and state != "done")):
            row.state = state if row.state == "running" else row.state
            row.ended = time.monotonic() if row.busy else row.ended
            self.rows.append(row)
            self._view.closed(row)

    def _start(self, data: Mapping[str, Any]) -> None:
        node, phase = data["host"], wording.phase(data)
        row = self.open.get(node)
        if phase and (not row or row.phase not in (phase, wording.RETURN)):
            self._close(node)
            row = self.open[node] = Row(node, phase, time.monotonic(), time.monotonic())
        if row and row.state == "running":
            row.busy, row.detail = True, wording.sentence_part(printable(data["task"]))

    def _result(self, outcome: str, action: str, data: Mapping[str, Any]) -> None:
        node, result = data["host"], data.get("res") or {}
        row = self.open.get(node)
        self.changed[node] = self.changed.get(node, 0) + bool(outcome == "ok" and result.get("changed"))
        self.plan = result if action == "_plan" and outcome == "ok" else self.plan
        self.report = result.get("report", self.report) if action == "_rollout" else self.report
        if outcome in ("failed", "unreachable") and not data.get("ignore_errors"):
            self._trouble(None if action in _FOR_ALL else node, action, data["task"], result)
        if row and row.busy:
            row.busy = False
            if outcome != "skipped":
                row.ended, row.worked = time.monotonic(), True
                row.changed |= bool(result.get("changed"))

    def _trouble(self, node: str | None, action: str, task: str, result: Mapping[str, Any]) -> None:
        parts = (result.get(key) for key in ("msg", "module_stderr", "stderr"))
        message = printable("\n".join(str(part).strip() for part in parts if part)) or "It gave no reason."
        if message != _BYSTANDER and all((each.node, each.message) != (node, message) for each in self.troubles):
            self.troubles.append(Trouble(node, printable(task), message))
        if action == "_rollout":  # its report of steps whose rows have been marked already
            self.close()
        for row in self.open.values():
            if node in (None, row.node) and row.state == "running":
                row.state = "interrupted" if message == _BYSTANDER else "failed"
                row.detail, row.worked = "", True

    def _said(self, action: str, words: str) -> None:
        if (waiting := _WAITING.fullmatch(words)) and (row := self.open.get(waiting[1])):
            row.detail, row.worked = waiting[2], True
            if action == "_step" and row.phase in (wording.START, wording.RETURN):
                ours = re.search("connection lost|still in flight", row.detail)
                row.stage = wording.engine_stage(row.detail) or row.stage
                row.detail = row.detail if ours else row.stage
            self._view.news(row)
        elif (failed := _FAILED_STEP.fullmatch(words)) and (row := self.open.get(failed[1])):
            row.state, row.detail, row.worked = "failed", failed[2], True
            for other in self.open.values():  # a failed step ends the wait on all nodes
                other.state = "interrupted" if other.busy and other.state == "running" else other.state
        elif action in _CONCLUDING:
            self.conclusion.append(wording.with_commands(words))
        else:
            if action == "_plan":
                self.close()
            self._view.say(words)
