"""Private: make the plan from the nodes' facts, show it, and stop the run if anything forbids it."""

import hashlib
from typing import Any

from ..plugin_utils._controller.config import lock_files, tls
from ..plugin_utils._controller.config.findings import Refusal
from ..plugin_utils._controller.plan import mending, plan, selection
from ..plugin_utils._controller.play import from_ansible, node_zipapp
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.reports import plan_text


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings, concerns, parts = self.settings, self.given["concerns"], self.given["parts"]
        facts = from_ansible.facts(self.given["observed"], self.given["cables"], settings.names)
        if silent := [name for name in settings.names if name not in facts]:
            raise Refusal(f"{', '.join(silent)} could not be read, so nothing was changed on any node.")
        tls.certificate(settings)
        program = hashlib.sha256(node_zipapp.build()).hexdigest()
        made = plan.make(settings, facts, lock_files.read_locks(settings), concerns, program)
        unsafe = selection.findings(parts, made, facts) if parts else ()
        self.judge(
            map(settings.waived, [*made.findings, *mending.findings(settings, facts, made), *unsafe]),
            "Nothing was changed",
        )
        if settings.chosen_over:
            self.say(f"{settings.chosen_over[0]} chooses the models that serve.")
        self.say("\n".join(plan_text.overview(made, "model" in concerns) + plan_text.changes(made)))
        return made.as_json() | {"recalled": mending.recalled(settings, facts)}
