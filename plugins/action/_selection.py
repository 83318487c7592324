"""Private: say which parts of site.yml the tags select, and what has to be planned for them."""

from typing import Any

from ..plugin_utils._controller.plan import selection
from ..plugin_utils._controller.play import command_line
from ..plugin_utils._controller.play.action import ControllerAction


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        inherited = {str(tag) for tag in self._task.tags} - {"always"}
        parts = command_line.parts(task_vars["ansible_run_tags"], task_vars["ansible_skip_tags"], inherited)
        if left_out := [part for part in command_line.PARTS if part not in parts]:
            self.say(f"The tags select {', '.join(parts) or 'no part'}. Left as it is: {', '.join(left_out)}.")
        return {"parts": parts, "concerns": selection.concerns(parts)}
