"""Private: turn the nodes' collected logs and states, and the checks, into the doctor's verdict and its bundle."""

from dataclasses import asdict
from typing import Any

from ..module_utils._node.base.scrub import Scrubber
from ..module_utils._node.diagnostics import doctor_collect
from ..module_utils._node.schema.json_values import Json
from ..plugin_utils._controller.config import redactions
from ..plugin_utils._controller.config.findings import Finding, Refusal
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.reports import bundle, merge_model_reports


def _checks(result: Json) -> Json:
    if "report" in result:
        return dict(result["report"])
    finding = Finding("checks", "unknown", f"The checks could not be made: {result.get('msg')}")
    return {"findings": [asdict(finding)], "text": str(finding)}


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings
        scrubber = Scrubber(**redactions.of(settings, settings.head.name))
        read = {name: self.given["cases"].get(name, {}) for name in settings.names}
        cases = {name: doctor_collect.unpack(result["found"]) for name, result in read.items() if "found" in result}
        silent = {name: result.get("silent") or result.get("msg", "") for name, result in read.items()}
        silent = scrubber.value({name: why for name, why in silent.items() if name not in cases})
        checks = scrubber.value(_checks(self.given["checked"]))
        (report, summary), path = merge_model_reports.doctor(settings, cases, silent, checks), None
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
