"""Private: the controller's decisions between the steps of an activation."""

from __future__ import annotations

from typing import Any

from ansible import constants

from ..module_utils._node.deployment import UNITS
from ..plugin_utils._controller import activation, activation_report, from_ansible, leaving, variables
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.ledger import Ledger
from ..plugin_utils._controller.settings import GROUP


def _outline(batches: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {"index": index, **{key: b[key] for key in ("nodes", "restart", "fabric")}} for index, b in enumerate(batches)
    ]


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        ledger, given = Ledger(constants.DEFAULT_LOCAL_TMP), variables.plain(self._task.args)
        match given["decision"]:
            case "begin":
                activation.begin(ledger, settings, given["units"], {"planned": True}, "change")
            case "begin_rollback":
                leaving.require_all(task_vars["ansible_play_batch"], task_vars["groups"][GROUP])
                activation.begin(ledger, settings, list(UNITS), None, "rollback")
            case "choose_rollback":
                activation.choose_rollback(ledger, settings)
            case "forward":
                plan = variables.plain(task_vars["_preflight_plan"]) if ledger.state["intent"] == "change" else None
                batches = activation.forward(ledger, settings, plan)
                gated = plan is not None and (settings.stage_only or any(batch["restart"] for batch in batches))
                return {"batches": _outline(batches), "gated": gated}
            case "turn_back":
                return {"returning": activation.turn_back(ledger, settings)}
            case "back":
                return {"batches": _outline(activation.back(ledger, settings))}
            case "report":
                report = activation_report.report(ledger, activation_report.chosen_version(settings), settings.model)
                if not report["ok"]:
                    return {"failed": True, "msg": report.pop("text"), "report": report}
                if report["text"]:
                    self.say(report["text"])
                return {"report": report}
        return {}
