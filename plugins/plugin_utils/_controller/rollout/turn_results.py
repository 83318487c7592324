"""How each model's turn in a run has ended, and what follows from that for the others.

A model that fails does not end the run, so that the others get their turns. The run's last task reports it.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from ....module_utils._node.base.store import read_json, write_json
from ....module_utils._node.schema.json_values import Json
from ..plan.models.turns import Turn


class TurnResults:
    def __init__(self, scratch: str) -> None:
        self._file = Path(scratch, "gb10-turns.json")

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)

    def all(self) -> list[tuple[Turn, Json]]:
        return [(Turn(**turn), report) for turn, report in (read_json(self._file) or {}).get("turns", [])]

    def add(self, turn: Turn, report: Json) -> None:
        write_json(self._file, {"turns": [(asdict(each), found) for each, found in [*self.all(), (turn, report)]]})

    def has_gated(self, turn: Turn) -> bool:
        return any(each.do == "gate" and each.slot == turn.slot for each, _ in self.all())

    def kinds(self) -> dict[str, str]:
        return {turn.model: report["kind"] for turn, report in self.all() if report.get("kind")}


def remaining(results: Sequence[tuple[Turn, Json]], last: Sequence[Turn]) -> list[Turn]:
    """Return the `last` turns if all went well. Otherwise undo each swap of which a part has failed."""
    failed = [turn for turn, report in results if not report["ok"]]
    if not failed:
        return list(last)
    resuming = {slot for turn in failed for slot in turn.displaces}
    # What had no route before has come in this run, and has to give the room back.
    routed = {turn.slot for turn, report in results if report["had_route"]}
    came = [
        turn
        for turn, report in results
        if turn.do == "serve" and turn.slot not in routed and (not report["ok"] or resuming & set(turn.displaces))
    ]
    stopped = [turn for turn, _ in results if turn.do == "stop" and turn.slot in resuming]
    return [*(replace(turn, do="stop") for turn in came), *(replace(turn, do="resume") for turn in stopped)]


def conclusion(results: Sequence[tuple[Turn, Json]]) -> Json:
    """Return the run's report: that of the model that failed or changed first, with each model's under `models`."""
    served = [(turn, report) for turn, report in results if turn.do == "serve"] or list(results)
    reports = sorted(
        (report for _, report in served), key=lambda each: (each["ok"], each.get("downtime_seconds") is None)
    )
    failures = [f"{turn.title}: {report['text']}" for turn, report in results if not report["ok"]]
    resumed = [f"{turn.title} serves again." for turn, report in results if turn.do == "resume" and report["ok"]]
    return {
        **(reports[0] if reports else {}),
        "ok": not failures,
        "models": {turn.model: report for turn, report in served},
        "text": "\n".join([*failures, *resumed]),
    }
