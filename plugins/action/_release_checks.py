"""Private: refuse to activate a release whose kernels cannot run, whose packages differ or whose rehearsal failed."""

from typing import Any

from ..plugin_utils._controller.play import from_ansible
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.rollout import release_checks


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        examined, nodes = from_ansible.answers(self.given["examined"], "found"), self.given["nodes"]
        ray_workers = [name for name in examined if "ray-worker" in nodes[name]["deployment"]["units"]]
        findings = release_checks.findings(examined, next(iter(nodes.values()))["env"], ray_workers)
        subject = f"The release of {self.given['title']}" if self.given["title"] else "The release"
        self.judge(map(self.settings.waived, findings), f"{subject} was not activated")
        return {}
