"""Private: hand a node the safeguards that the inventory asks for, and show where the owner's own set-up wins."""

from __future__ import annotations

import json
from typing import Any

from ..plugin_utils._controller import from_ansible, private
from ..plugin_utils._controller.action import ControllerAction


class ActionModule(ControllerAction):
    _requires_connection = True

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        arguments = {
            "earlyoom": settings.earlyoom,
            "clock_limit": settings.gpu_clock_limit,
            "lock_timeout": settings.dpkg_lock_timeout,
            "proxies": json.dumps(private.proxies(settings)["env"]),
        }
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        for note in result.pop("notes", []):
            self._display.warning(f"{task_vars['inventory_hostname']}: {note}")
        return result
