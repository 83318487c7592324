"""Private: say which of the cluster's keys change, and why. Their values stay out of the result."""

from typing import Any

from ..plugin_utils._controller.plan import keys
from ..plugin_utils._controller.play.action import ControllerAction


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        chosen = keys.choose(self.settings, self.given["held"], self.given["departed"])
        if news := chosen.news():
            self.say("\n".join(news))
        return {"changing": chosen.changing()}
