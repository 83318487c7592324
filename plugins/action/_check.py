"""Private: say what check.yml has to ask of each node, or turn their answers into its report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils._node.store import render
from ..plugin_utils._controller import check_report, from_ansible, plan, release_plan
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.findings import Refusal


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        facts = from_ansible.facts(task_vars, settings.names)
        passive = bool(self._task.args.get("passive"))
        if self._task.args["step"] == "ask":
            return {"nodes": check_report.requests(settings, facts, passive)}
        examined = from_ansible.answers(task_vars, facts, "_check_examined", "found")
        silent = {
            name: " ".join(str(task_vars["hostvars"][name][register].get("msg", "")).split())
            for name in settings.names
            if name not in examined
            for register in ["_check_examined" if name in facts else "_preflight_observed"]
        }
        answers = check_report.Answers(
            facts={name: facts[name] for name in examined},
            silent=silent,
            examined=examined,
            probed=from_ansible.answers(task_vars, examined, "_check_probed", "result"),
            measured=from_ansible.answers(task_vars, examined, "_check_measured", "results"),
        )
        made = None if silent else plan.make(settings, facts, release_plan.read_locks(settings))
        report = check_report.make(settings, answers, made, passive)
        if passive:
            return {"report": report}
        self.say(report["text"])
        if settings.check_report:
            try:
                Path(settings.check_report).expanduser().write_text(render(report))
            except OSError as error:
                raise Refusal(f"spark_check_report cannot be written: {error}") from None
        return {"report": report}
