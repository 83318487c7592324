"""Private: the controller's decisions between the steps of a rollout, and between the turns of several models."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from ansible import constants

from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.schema.step_records import Batch, Planned
from ..module_utils._node.schema.unit_names import UNITS
from ..plugin_utils._controller.config.settings import GROUP
from ..plugin_utils._controller.plan.models.turns import Turn
from ..plugin_utils._controller.play import asking
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.rollout import activation, activation_report, leaving, turn_results
from ..plugin_utils._controller.rollout.rollout_state import RolloutState
from ..plugin_utils._controller.rollout.turn_results import TurnResults

_VERBS = {"gate": "Gating", "serve": "Serving", "stop": "Stopping", "resume": "Starting again"}


def _outline(batches: list[Batch]) -> list[dict[str, Any]]:
    return [
        {"index": index, **{key: b.get(key) for key in ("nodes", "restart", "fabric")}}
        for index, b in enumerate(batches)
    ]


class ActionModule(ControllerAction):
    @cached_property
    def _state(self) -> RolloutState:
        return RolloutState(constants.DEFAULT_LOCAL_TMP)

    @cached_property
    def _results(self) -> TurnResults:
        return TurnResults(constants.DEFAULT_LOCAL_TMP)

    @cached_property
    def _turn(self) -> Turn:
        """The task's turn. rollback.yml has none, and is about the model that spark_only names."""
        if self.given.get("turn"):
            return Turn(**self.given["turn"])
        model = leaving.model_to_roll_back(self.settings)
        return replace(activation.ONLY, model=model, slot=model)

    def _begin(self, units: list[str], target: Planned | None, intent: str) -> Json:
        if self._turn.title:
            self.say(f"{_VERBS[self._turn.do]}: {self._turn.title}")
        activation.begin(self._state, self.settings, units, target, intent, self._turn)
        return {}

    def _forward(self) -> Json:
        state, settings, turn = self._state, self.settings, self._turn
        plan = self.given["plan"] if state.decided["intent"] == "change" else None
        batches = activation.forward(state, settings, plan, turn.do == "gate")
        question = None if plan else leaving.rollback_question(state.surveys("forward"), state.decided["after"])
        if question and (ended := asking.confirm(question, settings, self.given["caller"], self._task.check_mode)):
            return ended
        restarts = any(batch["restart"] for batch in batches) and not (turn.title and self._results.has_gated(turn))
        return {"batches": _outline(batches), "gated": plan is not None and (state.decided["staging"] or restarts)}

    def _report(self) -> Json:
        state, turn, view = self._state, self._turn, self.settings.of(self._turn.model)
        if turn.do == "stop":
            report = activation_report.of_a_stop(state)
        else:
            report = activation_report.report(state, activation_report.chosen_version(view), view.model)
        self._results.add(turn, report | activation_report.details(state))
        if not report["ok"]:
            return {"report": report} if turn.title else {"failed": True, "msg": report.pop("text"), "report": report}
        if report["text"] and (turn.do in ("serve", "stop") or self.settings.stage_only):
            text = f"{turn.title}:\n{report['text']}" if turn.title else report["text"]
            self.say(text, "note" if turn.do == "stop" else "conclusion")  # what has stopped may yet start again
        return {"report": report}

    def _conclude(self) -> Json:
        report = turn_results.conclusion(self._results.all())
        return {"report": report} if report["ok"] else {"failed": True, "msg": report.pop("text"), "report": report}

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings, given, state = self.settings, self.given, self._state
        match given["decision"]:
            case "open":
                self._results.clear()
            case "begin":
                return self._begin(given["units"], Planned(), "change")
            case "begin_survey":
                leaving.require_all(
                    task_vars["ansible_play_batch"], settings.names if given.get("turn") else task_vars["groups"][GROUP]
                )
                return self._begin(list(UNITS), None, "rollback")
            case "choose_rollback":
                activation.choose_rollback(state, settings, self._turn)
            case "stop":
                activation.stop(state, settings)
            case "forward":
                return self._forward()
            case "turn_back":
                return {"returning": activation.turn_back(state, settings)}
            case "back":
                return {"batches": _outline(activation.back(state, settings))}
            case "report":
                return self._report()
            case "remaining":
                last = [Turn(**turn) for turn in given["last"]]
                return {"turns": list(map(asdict, turn_results.remaining(self._results.all(), last)))}
            case "conclude":
                return self._conclude()
        return {}
