"""Private: give the head's gateway its port and certificate. The TLS key passes through no variable."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._controller import from_ansible, gateway_plan
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.settings import port_clashes


class ActionModule(ControllerAction):
    _requires_connection = True

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        self.judge(port_clashes(settings), "The gateway was not set up")
        arguments = {}
        if task_vars["inventory_hostname"] == settings.head.name:
            arguments = {"port": settings.api_port, "certificate": gateway_plan.certificate(settings)}
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        return result
