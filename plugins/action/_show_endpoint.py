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
        plan = self.given["plan"]
        self.say(
            "\n\n".join(filter(None, [plan_text.endpoint_text(plan, inventory, self.given["kinds"]), *plan["waits"]])),
            "conclusion",
        )
        return {}
