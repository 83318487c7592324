"""Call a function on a node, repeat it until it has finished, show its progress, and retry on a lost connection."""

import base64
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from ....module_utils._node.schema.json_values import digest
from . import news, node_zipapp, unreached

Result = dict[str, Any]
_REPEAT_SECONDS = 60


class NodeAction(ActionBase):  # type: ignore[misc]
    retries_unreached = False  # whether to call a node that this play could not reach before

    def _call_once(self, name: str, arguments: Result, task_vars: Result) -> Result:
        """Run the module, and send gb10-node along if the node lacks it, or has lacked it in this run's last call."""
        program = node_zipapp.of_this_run()
        lacking = Path(constants.DEFAULT_LOCAL_TMP, f"gb10-lacks-{digest(str(task_vars['inventory_hostname']))}")
        # Ansible replaces some words in the module's text, which by then holds the arguments. They are never shown.
        given = {"call": name, "arguments": base64.b64encode(json.dumps(arguments).encode()).decode()}
        given["sha256"] = program.sha256
        result: Result = {"needs_program": True}
        if not lacking.exists():
            result = self._execute_module("gb10.cluster._node", given, task_vars=task_vars)
        if result.get("needs_program"):
            lacking.touch()
            given["program"] = base64.b64encode(program.path.read_bytes()).decode()
            result = self._execute_module("gb10.cluster._node", given, task_vars=task_vars)
        if result.pop("has_program", False):
            lacking.unlink(missing_ok=True)
        return result

    def call(self, name: str, arguments: Result, task_vars: Result, patience: float = 0) -> Result:
        """Call a function of `_node/calls`. If the connection is lost, call again for up to `patience` seconds."""
        if not self.retries_unreached and (noted := unreached.result(self._task, task_vars["inventory_hostname"])):
            return noted
        deadline = None
        while True:
            try:
                result = self._call_once(name, arguments, task_vars)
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
        self,
        host: str,
        call: Callable[[Result], Result],
        alarm: Callable[[], bool] = bool,
        kind: news.Kind = "progress",
    ) -> Result:
        """Repeat `call` with its last result until the work has finished, or until `alarm` says to stop waiting."""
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
