"""Private: wait for a node's jobs, until they have ended or another node's have failed."""

from __future__ import annotations

from pathlib import Path

from ansible import constants

from ..plugin_utils._controller.following import FollowingAction, Result

_RECONNECT_SECONDS = 180


class ActionModule(FollowingAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        given = task_vars or {}
        # Hosts wait in processes of their own. A file in this run's scratch folder tells them that one has failed.
        alarm = Path(constants.DEFAULT_LOCAL_TMP, f"gb10-failed-{self._task._uuid}")
        result = self.follow(
            given["inventory_hostname"],
            lambda _: self.call(self._task.action, self._task.args, given, _RECONNECT_SECONDS),
            alarm.exists,
        )
        if result.get("failed") or result.get("unreachable"):
            alarm.touch()
        elif not result["finished"]:
            return {**result, "failed": True, "msg": "Stopped waiting, because another node has failed."}
        return result
