"""Private: work out whom a node's firewall lets in, have the node load it, and warn of what would defeat it."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._controller import firewall_plan, from_ansible, variables
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.settings import port_clashes


class ActionModule(ControllerAction):
    _requires_connection = True

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        name, settled = str(task_vars["inventory_hostname"]), bool(self._task.args.get("settled"))
        settings = from_ansible.in_play(task_vars, self._templar.template)
        if settings.firewall:
            self.judge(port_clashes(settings), "The firewall was not changed")
        nodes = variables.plain(task_vars["_preflight_plan"]["nodes"])
        facts = from_ansible.facts(task_vars, settings.names)
        final = firewall_plan.spec(name, settings, nodes, facts, settled=True)
        spec = final if settled else firewall_plan.spec(name, settings, nodes, facts, settled=False)
        arguments = {"spec": spec if settings.firewall else None}
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        if (found := result.pop("surroundings", None)) and not settled:
            for finding in firewall_plan.findings(name, settings, nodes[name]["interfaces"], final, found):
                self._display.warning(str(finding))
        return {**result, "provisional": settings.firewall and spec != final}
