"""Private: read what a node remembers of its cluster, or add this run's decisions. None of it enters a result."""

import contextlib
import os
from multiprocessing.connection import Client
from pathlib import Path

from ansible.errors import AnsibleError

from ..plugin_utils._controller.config import variables
from ..plugin_utils._controller.play import news, saved_settings, unreached
from ..plugin_utils._controller.play.node_calls import NodeAction, Result


class ActionModule(NodeAction):
    def _try(self, name: str, arguments: Result, known: Result) -> Result:
        """Call the node, and return what Ansible raises as a failed result."""
        try:
            return self.call(name, arguments, known)
        except AnsibleError as error:
            return {"failed": True, "msg": str(error)}

    def _read(self, node: str, given: Result, known: Result) -> Result:
        """Store the node's answer beside the settings. A failure is left to the next task that needs the node."""
        result = self._try("decisions.read", {"only_looks": given["needs"] == "all"}, known)
        if "recalled" in result:
            saved_settings.save_part(given["settings"], node, variables.plain(result["recalled"]))
        else:
            shown = ("failed", "unreachable", "msg", "module_stdout", "module_stderr")
            unreached.note(self._task, node, {key: variables.plain(result[key]) for key in shown if key in result})
        return {}

    def _write(self, node: str, given: Result, known: Result) -> Result:
        settings = saved_settings.load(given["settings"])
        memory = settings.memory
        if given["step"] == "afterwards":
            is_complete = not settings.only and not settings.left_alone
            arguments = {
                "decisions": memory.with_values(memory.afterwards),
                "confirmed": given["slots"],
                "is_complete": is_complete,
            }
        else:
            arguments = {"decisions": memory.with_values(given["values"]), "inventory": memory.inventories.get(node)}
        result = self.call("decisions.write", arguments, known)
        is_stored = not (result.get("failed") or result.get("unreachable") or self._task.check_mode)
        if is_stored and node == settings.head.name and (file := settings.choice_file) and os.path.exists(file):
            with contextlib.suppress(OSError):  # it has no effect any more
                Path(file).unlink()
                news.tell("note", f"The cluster now remembers which models serve, so {file} is deleted.")
        return result

    def _relay(self, node: str, address: str, known: Result) -> Result:
        """Make the call that `gb10` asks for over its private socket, and answer there."""
        with Client(address, "AF_UNIX") as command:
            command.send(node)
            if request := command.recv():
                command.send(variables.plain(self._try(request[0], request[1], known)))
                command.recv()
        return {}

    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, given = task_vars or {}, variables.plain(self._task.args)
        node = str(known["inventory_hostname"])
        match given["step"]:
            case "read":
                return {"changed": False} | self._read(node, given, known)
            case "relay":
                return {"changed": False} | self._relay(node, given["socket"], known)
        return {"changed": False} | self._write(node, given, known)
