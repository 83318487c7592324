"""What each node did in each step of an activation, in the run's scratch folder on the controller.

A step that fails does not fail its task: Ansible would drop the node, or with `any_errors_fatal` all of them, and
nobody would be left to undo the change. The outcome goes here, later steps look here, and the last task reports.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack, cast

from ....module_utils._node.base.store import read_json, remove, write_json
from ....module_utils._node.schema.json_values import digest
from ....module_utils._node.schema.step_records import Decisions, Entry, Outcome, Survey


class RolloutState:
    def __init__(self, scratch: str) -> None:
        self._folder = Path(scratch, "gb10-activation")

    def clear(self) -> None:
        remove(self._folder)
        self._folder.mkdir()

    @property
    def decided(self) -> Decisions:
        """Return what the controller has decided so far. Only tasks that run once write it."""
        return cast(Decisions, read_json(self._folder / "state") or {})

    def decide(self, **decisions: Unpack[Decisions]) -> None:
        write_json(self._folder / "state", self.decided | decisions)

    def note(self, leg: str, batch: int | None, step: str, node: str, result: Outcome) -> None:
        entry = {"leg": leg, "batch": batch, "step": step, "node": node}
        write_json(self._folder / f"{digest(entry)}.json", {**entry, "result": result, "time": time.time()})

    def note_compiling(self, leg: str, node: str, ago: float, replica: Sequence[str]) -> None:
        """Keep a node's last sign of compiling for the nodes of its replica, whose clocks may differ from its own."""
        sign = {"leg": leg, "time": time.monotonic() - ago, "replica": list(replica)}
        write_json(self._folder / f"{digest(node)}.compiling", sign)

    def compiled_ago(self, leg: str, node: str) -> float | None:
        """Return the age of the last sign of compiling in a node's replica."""
        signs = [sign for path in self._folder.glob("*.compiling") if (sign := read_json(path))]
        times = [sign["time"] for sign in signs if sign["leg"] == leg and node in sign["replica"]]
        return time.monotonic() - max(times) if times else None

    def entries(self, leg: str, step: str | None = None) -> list[Entry]:
        found = [cast(Entry, entry) for path in self._folder.glob("*.json") if (entry := read_json(path))]
        return sorted((e for e in found if e["leg"] == leg and step in (None, e["step"])), key=lambda e: e["time"])

    def results(self, leg: str, step: str) -> dict[str, Outcome]:
        """Return the result of each node on which a step ended well."""
        return {entry["node"]: entry["result"] for entry in self.entries(leg, step) if _is_good(entry["result"])}

    def surveys(self, leg: str) -> dict[str, Survey]:
        return {node: result["survey"] for node, result in self.results(leg, "survey").items()}

    def failures(self, leg: str) -> list[Entry]:
        """Return the steps that failed. A note that could not be closed spoils nothing: the watchdog closes it."""
        return [entry for entry in self.entries(leg) if entry["result"].get("error") and entry["step"] != "close"]


def _is_good(result: Outcome) -> bool:
    return not result.get("error") and result.get("finished", True)
