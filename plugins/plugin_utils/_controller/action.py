"""The base of actions that work on the controller alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ansible.plugins.action import ActionBase

from .findings import Finding, Refusal, bullets, merged


class ControllerAction(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def say(self, text: str) -> None:
        self._display.display(text)

    def judge(self, findings: Iterable[Finding], consequence: str) -> None:
        """Refuse on any failure; else show what was waived and what to beware of."""
        findings = merged(findings)
        if failures := [str(finding) for finding in findings if finding.status == "fail"]:
            raise Refusal(f"{consequence}, because:\n{bullets(failures)}")
        for finding in findings:
            if finding.status == "skipped":
                self.say(f"Check '{finding.check}' skipped: {finding}")
            elif finding.status == "warn":
                self._display.warning(str(finding))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return {"changed": False, **self.decide(task_vars or {})}
        except Refusal as refusal:
            return {"failed": True, "msg": str(refusal)}
