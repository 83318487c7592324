"""Private: end a run with the endpoint and a request to paste."""

from __future__ import annotations

import os
import shlex
from typing import Any

from ..plugin_utils._controller import plan_text
from ..plugin_utils._controller.action import ControllerAction


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        sources = [min(path, os.path.relpath(path), key=len) for path in task_vars["ansible_inventory_sources"]]
        inventory = " ".join(f"-i {shlex.quote(source)}" for source in sources)
        self.say(plan_text.farewell(task_vars["_preflight_plan"], inventory))
        return {}
