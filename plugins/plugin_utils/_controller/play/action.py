"""The base class of action plugins that run only on the controller."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ansible.plugins.action import ActionBase

from ..config import versions
from ..config.findings import Finding, Refusal, bullets, merged
from ..config.variables import plain
from . import news, saved_settings

if TYPE_CHECKING:
    from ..config.settings import Settings


class ControllerAction(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    @cached_property
    def given(self) -> dict[str, Any]:
        """The task's arguments."""
        return dict(plain(self._task.args))

    @cached_property
    def settings(self) -> Settings:
        """The settings whose handle is the task's argument `settings`."""
        return saved_settings.load(self._task.args["settings"])

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def say(self, text: str, kind: news.Kind = "note") -> None:
        news.tell(kind, text)

    def judge(self, findings: Iterable[Finding], consequence: str) -> None:
        """Refuse if any finding is a failure. Otherwise show the skipped checks and the warnings."""
        findings = merged(findings)
        if failures := [str(finding) for finding in findings if finding.status == "fail"]:
            raise Refusal(f"{consequence}, because:\n{bullets(failures)}")
        self.show(findings)

    def show(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if finding.status == "skipped":
                self.say(f"Check '{finding.check}' skipped: {finding}")
            elif finding.status == "warn":
                self._display.warning(str(finding))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            versions.require_ansible()
            return {"changed": False, **self.decide(task_vars or {})}
        except Refusal as refusal:
            return {"failed": True, "msg": str(refusal)}
