"""Private: make the plan from the nodes' facts, show it, and stop the run if anything forbids it."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._controller import from_ansible, plan, plan_text, release_plan, variables
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.findings import Refusal, bullets


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        facts = {}
        for name in settings.names:
            registered = task_vars["hostvars"][name]
            if "facts" not in registered.get("_preflight_observed", {}):
                raise Refusal(f"{name} could not be read, so nothing was changed on any node.")
            heard = registered["_preflight_wire"].get("heard", {})
            facts[name] = variables.plain({**registered["_preflight_observed"]["facts"], "heard": heard})
        made = plan.make(settings, facts, release_plan.read_locks(settings), self._task.args["concerns"])
        failures = [str(finding) for finding in made.findings if finding.status == "fail"]
        if failures:
            raise Refusal(f"Nothing was changed, because:\n{bullets(failures)}")
        self.say("\n".join(plan_text.overview(made) + plan_text.changes(made)))
        for finding in made.findings:
            if finding.status == "skipped":
                self.say(f"Check '{finding.check}' skipped: {finding}")
            else:
                self._display.warning(str(finding))
        return made.as_json()
