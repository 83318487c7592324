"""Private: turn the nodes' case files and the checks into the doctor's verdict and its bundle."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..module_utils._node import casefile
from ..module_utils._node.scrub import Scrubber
from ..module_utils._node.store import Json
from ..plugin_utils._controller import bundle, diagnosis, from_ansible, hidden, variables
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.findings import Finding, Refusal


def _checks(result: Json) -> Json:
    if "report" in result:
        return dict(result["report"])
    finding = Finding("checks", "unknown", f"The checks could not be made: {result.get('msg')}")
    return {"findings": [asdict(finding)], "text": str(finding)}


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        scrubber = Scrubber(hidden.secrets(settings, settings.head.name))
        read = {name: variables.plain(task_vars["hostvars"][name].get("_doctor_case", {})) for name in settings.names}
        cases = {name: casefile.unpack(result["found"]) for name, result in read.items() if "found" in result}
        silent = {name: result.get("silent") or result.get("msg", "") for name, result in read.items()}
        silent = scrubber.value({name: why for name, why in silent.items() if name not in cases})
        checks = scrubber.value(_checks(variables.plain(task_vars["_doctor_checked"])))
        report = diagnosis.make(settings, cases, silent, checks)
        summary, path = diagnosis.text(report), None
        files = dict(bundle.contents(report, summary, checks["text"], cases))
        try:
            if not self._task.check_mode:
                path = str(bundle.write(settings.doctor_bundle, files))
                summary += f"\n\nThe bundle for a bug report: {path}"
        except Refusal as refusal:
            report |= {"ok": False, "error": str(refusal)}
            summary += f"\n\n{refusal}"
        self.say(summary)
        return {"report": {**report, "bundle": path, "text": summary}}
