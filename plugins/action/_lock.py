"""Private: take or give back a node's lock, and tell a dead holder from a live one."""

import os
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._node.diagnostics import damage
from ..plugin_utils._controller.play import this_run
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.rollout import leaving


class ActionModule(ControllerAction):
    _requires_connection = True

    def _tell(self, node: str, result: dict[str, Any]) -> None:
        """Say what the node has mended, and name the damage unless a plan has."""
        mended = result.get("mended", [])
        for found in () if self.given.get("damage_is_named") else mended + result.get("damaged", []):
            remedy = "" if found in mended else f" {damage.remedy(found)}"
            self._display.warning(f"{node}: {damage.describe(found)}{remedy}")
        if mended:
            self.say(f"Mended on {node}: {', '.join(found['path'] for found in mended)}")

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        node, action = task_vars["inventory_hostname"], self.given["action"]
        timeout = self.settings.lock_timeout if action == "take" else None
        arguments = {"action": action, "run": this_run.describe(os.getppid()), "timeout": timeout}
        try:
            result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        except AnsibleConnectionFailure as error:
            advice = "" if self._task.ignore_unreachable else leaving.if_gone(node, self.settings.names)
            return {"unreachable": True, "msg": f"{error}\n{advice.strip()}".strip()}
        if (holder := result.get("holder")) and this_run.has_ended(holder["run"]):
            result = self._execute_module(module_args=arguments | {"dead": holder["run"]["id"]}, task_vars=task_vars)
        if not (holder := result.get("holder")):
            self._tell(node, result)
            return result
        message = f"Another run is changing this cluster: {holder['run']['who']}. Wait until it has ended."
        if not this_run.is_here(holder["run"]):
            message += f" If it was killed, its lock runs out in {holder['timeout'] - holder['idle']:.0f} s."
        return {"failed": True, "msg": message}
