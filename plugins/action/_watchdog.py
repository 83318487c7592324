"""Private: give a node's watchdog its settings."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._controller import from_ansible
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.settings import port_clashes


class ActionModule(ControllerAction):
    _requires_connection = True

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        arguments = {}
        if settings.watchdog:
            self.judge(port_clashes(settings), "The watchdog was not set up")
            arguments["settings"] = {
                "node": str(task_vars["inventory_hostname"]),
                "port": settings.watchdog_port,
                "patience": settings.watchdog_patience,
                "restarts": settings.watchdog_restarts,
            }
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        return result
