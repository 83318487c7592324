"""Private: return the requests of check.yml for each node, or turn their answers into its report."""

from pathlib import Path
from typing import Any

from ..module_utils._node.base.store import render
from ..plugin_utils._controller.config import lock_files
from ..plugin_utils._controller.config.findings import Refusal
from ..plugin_utils._controller.plan import plan
from ..plugin_utils._controller.play import from_ansible
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.reports import check_report


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings, given, passive = self.settings, self.given, bool(self.given.get("passive"))
        facts = from_ansible.facts(given["observed"], given.get("cables", {}), settings.names)
        if given["step"] == "ask":
            return {"nodes": check_report.requests(settings, facts, passive)}
        examined = from_ansible.answers({name: given["examined"][name] for name in facts}, "found")
        silent = {
            name: " ".join(str(given["examined" if name in facts else "observed"][name].get("msg", "")).split())
            for name in settings.names
            if name not in examined
        }
        answers = check_report.Answers(
            facts={name: facts[name] for name in examined},
            silent=silent,
            examined=examined,
            probed=from_ansible.answers({name: given.get("probed", {}).get(name, {}) for name in examined}, "result"),
            measured=from_ansible.answers(
                {name: given.get("measured", {}).get(name, {}) for name in examined}, "results"
            ),
        )
        made = None if silent else plan.make(settings, facts, lock_files.read_locks(settings))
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
