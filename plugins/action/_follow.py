"""Private: call a waiting module until it has finished, show its progress, and ride out a lost connection."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

_RECONNECT_SECONDS = 180
_REPEAT_SECONDS = 60


class ActionModule(ActionBase):  # type: ignore[misc]
    def _call(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        deadline = None
        while True:
            try:
                result: dict[str, Any] = self._execute_module(task_vars=task_vars)
                # A module whose connection was cut ends by a signal or with no answer at all.
                if "module_stdout" not in result or "Traceback" in result.get("module_stderr", ""):
                    return result
            except AnsibleConnectionFailure as error:
                result = {"unreachable": True, "msg": str(error)}
            deadline = deadline or time.monotonic() + _RECONNECT_SECONDS
            if time.monotonic() > deadline:
                return result
            self._display.display(f"  {task_vars['inventory_hostname']}: connection lost; the work goes on, retrying")
            time.sleep(3)

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        host = task_vars["inventory_hostname"]
        # Hosts wait in processes of their own. A file in this run's scratch folder tells them that one has failed.
        alarm = Path(constants.DEFAULT_LOCAL_TMP, f"gb10-failed-{self._task._uuid}")
        started = shown_at = time.monotonic()
        shown, controller = "", os.getppid()
        while True:
            result = self._call(task_vars)
            if result.get("failed") or result.get("unreachable"):
                alarm.touch()
                return result
            if result["finished"]:
                return result
            if os.getppid() != controller:
                return {"failed": True, "msg": "The run was killed."}
            if alarm.exists():
                return {**result, "failed": True, "msg": "Stopped waiting, because another node has failed."}
            progress, now = result.get("progress"), time.monotonic()
            if progress and (progress != shown or now - shown_at > _REPEAT_SECONDS):
                minutes, seconds = divmod(int(now - started), 60)
                self._display.display(f"  {host} [{minutes}:{seconds:02}] {progress}")
                shown, shown_at = progress, now
