"""What each node did in each step of an activation, in the run's scratch folder on the controller.

A step that fails does not fail its task: Ansible would drop the node, or with `any_errors_fatal` all of them, and
nobody would be left to undo the change. The outcome goes here, later steps look here, and the last task reports.
"""

from __future__ import annotations

import time
from pathlib import Path

from ...module_utils._node.store import Json, digest, read_json, remove, write_json


class Ledger:
    def __init__(self, scratch: str) -> None:
        self._folder = Path(scratch, "gb10-activation")

    def clear(self) -> None:
        remove(self._folder)
        self._folder.mkdir()

    @property
    def state(self) -> Json:
        """What the controller has decided so far. Only tasks that run once write it."""
        return read_json(self._folder / "state") or {}

    def decide(self, **decisions: object) -> None:
        write_json(self._folder / "state", self.state | decisions)

    def note(self, leg: str, batch: int | None, step: str, node: str, result: Json) -> None:
        entry = {"leg": leg, "batch": batch, "step": step, "node": node}
        write_json(self._folder / f"{digest(entry)}.json", {**entry, "result": result, "time": time.time()})

    def entries(self, leg: str, step: str | None = None) -> list[Json]:
        found = [entry for path in self._folder.glob("*.json") if (entry := read_json(path))]
        return sorted((e for e in found if e["leg"] == leg and step in (None, e["step"])), key=lambda e: e["time"])

    def results(self, leg: str, step: str) -> dict[str, Json]:
        """By node, for a step that ended well."""
        return {entry["node"]: entry["result"] for entry in self.entries(leg, step) if _is_good(entry["result"])}

    def surveys(self, leg: str) -> dict[str, Json]:
        return {node: result["survey"] for node, result in self.results(leg, "survey").items()}

    def failures(self, leg: str) -> list[Json]:
        return [entry for entry in self.entries(leg) if entry["result"].get("error")]


def _is_good(result: Json) -> bool:
    return not result.get("error") and result.get("finished", True)
