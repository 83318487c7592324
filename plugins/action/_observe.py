"""Private: read a node, again if the Hub makes it wait, and show that wait."""

from ..plugin_utils._controller.play.following import FollowingAction, Result
from ..plugin_utils._controller.rollout import leaving


class ActionModule(FollowingAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        given = task_vars or {}

        def read(last: Result) -> Result:
            return self.call(self._task.action, {**self._task.args, "waiting": last.get("waiting")}, given, 0)

        node = str(given["inventory_hostname"])
        result = self.follow(node, read, lambda: False)
        if result.get("unreachable") and not self._task.ignore_unreachable:  # a report has its own words
            result["msg"] = result["msg"].rstrip() + leaving.if_gone(node, given["ansible_play_batch"]).replace(
                " ", "\n", 1
            )
        return result
