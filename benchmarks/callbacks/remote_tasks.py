"""Print a line for each task that used a host's connection, and for each that changed something."""

from __future__ import annotations

from typing import Any

from ansible.plugins.callback import CallbackBase
from ansible.plugins.loader import action_loader


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "remote_tasks"
    CALLBACK_NEEDS_ENABLED = True

    def v2_runner_on_ok(self, result: Any) -> None:
        # A module that has no action plugin of its own always runs on the host.
        action = action_loader.get(result.task.resolved_action or result.task.action, class_only=True)
        if getattr(action, "_requires_connection", True):
            self._display.display(f"REMOTE TASK {result.task.delegate_to or result.host.name}")
        if result.is_changed():
            self._display.display(f"CHANGED TASK {result.host.name}: {result.task.get_name()}")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self.v2_runner_on_ok(result)
