"""Private: refuse to activate a release whose kernels cannot run, whose packages differ or whose rehearsal failed."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._controller import from_ansible, gate
from ..plugin_utils._controller.action import ControllerAction


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings = from_ansible.in_play(task_vars, self._templar.template)
        examined = from_ansible.answers(task_vars, settings.names, "_node_base_examined", "found")
        nodes = task_vars["_preflight_plan"]["nodes"]
        env = nodes[settings.head.name]["env"]
        ray_workers = [name for name in examined if "ray-worker" in nodes[name]["deployment"]["units"]]
        self.judge(map(settings.waived, gate.findings(examined, env, ray_workers)), "The release was not activated")
        return {}
