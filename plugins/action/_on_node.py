"""Private: run one of our modules. Its diffs get the node's name, and its action `wait` is repeated until it ends."""

from pathlib import Path

from ansible import constants

from ..plugin_utils._controller.play import news
from ..plugin_utils._controller.play.following import FollowingAction, Result

_RECONNECT_SECONDS = 180


class ActionModule(FollowingAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known = task_vars or {}
        if self._task.args.get("action") == "wait":
            return self._wait(known)
        return self.on_host(self._execute_module(task_vars=known), known["inventory_hostname"])

    def _wait(self, given: Result) -> Result:
        """Wait until the node has finished, or until another node has failed."""
        # Hosts wait in processes of their own. A file in this run's scratch folder tells them that one has failed.
        alarm = Path(constants.DEFAULT_LOCAL_TMP, f"gb10-failed-{self._task._uuid}")
        result = self.follow(
            given["inventory_hostname"],
            lambda last: self.call(
                self._task.action, self._task.args | last.get("next", {}), given, _RECONNECT_SECONDS
            ),
            alarm.exists,
        )
        if result.get("failed") or result.get("unreachable"):
            alarm.touch()
        elif not result.get("finished", True):
            news.tell("stopped_waiting", node=given["inventory_hostname"])
            return {**result, "failed": True, "msg": "Stopped waiting, because another node has failed."}
        return result
