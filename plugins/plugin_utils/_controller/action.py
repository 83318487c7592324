"""The base of actions that work on the controller alone."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from .findings import Refusal


class ControllerAction(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def say(self, text: str) -> None:
        self._display.display(text)

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return {"changed": False, **self.decide(task_vars or {})}
        except Refusal as refusal:
            return {"failed": True, "msg": str(refusal)}
