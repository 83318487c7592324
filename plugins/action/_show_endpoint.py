"""Private: end a run with the endpoint and a request to paste."""

import os
import shlex
from typing import Any

from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.reports import plan_text


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        sources = [min(path, os.path.relpath(path), key=len) for path in task_vars["ansible_inventory_sources"]]
        inventory = " ".join(f"-i {shlex.quote(source)}" for source in sources)
        self.say(plan_text.endpoint_text(self.given["plan"], inventory, self.given["kinds"]), "conclusion")
        return {}
