"""Private: give a node's watchdog its settings."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._controller import from_ansible
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.findings import Refusal


class ActionModule(ControllerAction):
    _requires_connection = True

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        port, arguments = settings.watchdog_port, {}
        if settings.watchdog:
            others = {settings.api_port: "api", settings.engine_port: "engine", settings.ray_port: "ray"}
            if port in others:
                raise Refusal(f"spark_watchdog_port and spark_{others[port]}_port are both {port}. Change one.")
            arguments["settings"] = {
                "node": str(task_vars["inventory_hostname"]),
                "port": port,
                "patience": settings.watchdog_patience,
                "restarts": settings.watchdog_restarts,
            }
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        return result
