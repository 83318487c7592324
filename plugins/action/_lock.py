"""Private: take or release a node's lock, and tell a dead holder from a live one."""

from __future__ import annotations

import os
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._controller import from_ansible, this_run


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        timeout = from_ansible.in_play(task_vars or {}, self._templar.template).lock_timeout
        arguments = {**self._task.args, "run": this_run.describe(os.getppid()), "timeout": timeout}
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        if (holder := result.get("holder")) and this_run.has_ended(holder["run"]):
            result = self._execute_module(module_args=arguments | {"dead": holder["run"]["id"]}, task_vars=task_vars)
        if not (holder := result.get("holder")):
            return result
        message = f"Another run is changing this cluster: {holder['run']['who']}. Wait until it has ended."
        if not this_run.is_here(holder["run"]):
            message += f" If it was killed, its lock runs out in {holder['timeout'] - holder['idle']:.0f} s."
        return {"failed": True, "msg": message}
