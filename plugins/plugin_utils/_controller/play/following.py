"""Call a waiting module until it has finished, show its progress, and ride out a lost connection."""

import os
import time
from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from . import news

Result = dict[str, Any]
_REPEAT_SECONDS = 60


class FollowingAction(ActionBase):  # type: ignore[misc]
    def call(self, module: str, arguments: Result, task_vars: Result, patience: float) -> Result:
        """Run a module. If the connection is lost, run it again for up to `patience` seconds."""
        deadline = None
        while True:
            try:
                result: Result = self._execute_module(module, arguments, task_vars=task_vars)
                # A module whose connection was cut ends by a signal or with no answer at all.
                if "module_stdout" not in result or "Traceback" in result.get("module_stderr", ""):
                    return result
            except AnsibleConnectionFailure as error:
                result = {"unreachable": True, "msg": str(error)}
            deadline = deadline or time.monotonic() + patience
            if time.monotonic() >= deadline:
                return result
            host, detail = task_vars["inventory_hostname"], "connection lost; the work goes on, retrying"
            news.tell("progress", f"  {host}: {detail}", host, detail)
            time.sleep(3)

    def follow(
        self, host: str, call: Callable[[Result], Result], alarm: Callable[[], bool], kind: news.Kind = "progress"
    ) -> Result:
        """Repeat `call` with its last result until that is finished, or until `alarm` says that waiting is in vain."""
        started = shown_at = time.monotonic()
        shown, controller = "", os.getppid()
        result: Result = {}
        while True:
            result = call(result)
            if result.get("failed") or result.get("unreachable") or result.get("finished", True) or alarm():
                return result
            if os.getppid() != controller:
                return {"failed": True, "msg": "The run was killed."}
            progress, now = result.get("progress"), time.monotonic()
            if progress and (progress != shown or now - shown_at > _REPEAT_SECONDS):
                minutes, seconds = divmod(int(now - started), 60)
                news.tell(kind, f"  {host} [{minutes}:{seconds:02}] {progress}", host, progress)
                shown, shown_at = progress, now

    @staticmethod
    def on_host(result: Result, host: str) -> Result:
        """Put the host's name before each path in a result's diffs."""
        for diff in result.get("diff", ()):
            diff.update({side: f"{host}:{diff[side]}" for side in ("before_header", "after_header")})
        return result
