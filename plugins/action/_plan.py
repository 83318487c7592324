"""Private: make the plan from the nodes' facts, show it, and stop the run if anything forbids it."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._controller import from_ansible, gateway_plan, plan, plan_text, release_plan
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.findings import Refusal


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        facts = from_ansible.facts(task_vars, settings.names)
        if silent := [name for name in settings.names if name not in facts]:
            raise Refusal(f"{', '.join(silent)} could not be read, so nothing was changed on any node.")
        gateway_plan.certificate(settings)
        made = plan.make(settings, facts, release_plan.read_locks(settings), self._task.args["concerns"])
        self.judge(map(settings.waived, made.findings), "Nothing was changed")
        self.say("\n".join(plan_text.overview(made) + plan_text.changes(made)))
        return made.as_json()
