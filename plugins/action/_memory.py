"""Private: read what a node remembers of its cluster, or add this run's decisions. None of it enters a result."""

import contextlib
import os
from pathlib import Path

from ansible.errors import AnsibleError

from ..plugin_utils._controller.config import variables
from ..plugin_utils._controller.play import news, saved_settings, unreached
from ..plugin_utils._controller.play.node_calls import NodeAction, Result


class ActionModule(NodeAction):
    def _read(self, node: str, handle: str, known: Result) -> Result:
        """Store the node's answer beside the settings. A failure is left to the next task that needs the node."""
        try:
            result = self.call("decisions.read", {}, known)
        except AnsibleError as error:
            result = {"failed": True, "msg": str(error)}
        if "recalled" in result:
            saved_settings.save_part(handle, node, variables.plain(result["recalled"]))
        else:
            shown = ("failed", "unreachable", "msg", "module_stdout", "module_stderr")
            unreached.note(self._task, node, {key: variables.plain(result[key]) for key in shown if key in result})
        return {}

    def _write(self, node: str, given: Result, known: Result) -> Result:
        settings = saved_settings.load(given["settings"])
        memory = settings.memory
        values = memory.afterwards if given["step"] == "afterwards" else given.get("values", {})
        result = self.call("decisions.write", {"decisions": memory.with_values(values)}, known)
        is_stored = not (result.get("failed") or result.get("unreachable") or self._task.check_mode)
        if is_stored and node == settings.head.name and (file := settings.choice_file) and os.path.exists(file):
            with contextlib.suppress(OSError):  # it has no effect any more
                Path(file).unlink()
                news.tell("note", f"The cluster now remembers which models serve, so {file} is deleted.")
        return result

    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, given = task_vars or {}, variables.plain(self._task.args)
        node = str(known["inventory_hostname"])
        is_read = given["step"] == "read"
        return {"changed": False} | (
            self._read(node, given["settings"], known) if is_read else self._write(node, given, known)
        )
