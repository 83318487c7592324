"""Private: take or give back a node's lock, and tell a dead holder from a live one."""

import os
import time
from pathlib import Path

from ansible import constants

from ..module_utils._node.base.store import read_text, write_bytes
from ..module_utils._node.diagnostics import damage
from ..plugin_utils._controller.play import news, saved_settings, this_run
from ..plugin_utils._controller.play.node_calls import NodeAction, Result
from ..plugin_utils._controller.rollout import leaving

_RECONNECT_SECONDS = 180  # while firmware is being flashed


def _first(known: Result) -> str:
    """Return the node that is locked first. If two runs start together, the one that locks it goes on."""
    # Choose among the nodes that get a worker at once, or the waiting nodes could occupy all workers.
    return str(min(known["ansible_play_batch"][: known["ansible_forks"]]))


class ActionModule(NodeAction):
    def _tell(self, node: str, result: Result) -> None:
        """Report the files that the node has repaired, and warn of damage unless the plan has already done so."""
        mended = result["mended"]
        for found in () if self._task.args.get("damage_is_named") else mended + result["damaged"]:
            remedy = "" if found in mended else f" {damage.remedy(found)}"
            self._display.warning(f"{node}: {damage.describe(found)}{remedy}")
        if mended:
            news.tell("note", f"Mended on {node}: {', '.join(found['path'] for found in mended)}")

    def _take(self, node: str, known: Result) -> Result:
        settings = saved_settings.load(self._task.args["settings"])
        arguments = {"run": this_run.describe(os.getppid()), "timeout": settings.lock_timeout}
        arguments |= {"known": settings.memory.decisions} if settings.memory.by else {}
        result = self.call("lock.take", arguments, known)
        if (holder := result.get("holder")) and this_run.has_ended(holder["run"]):
            result = self.call("lock.take", arguments | {"dead": holder["run"]["id"]}, known)
        if result.get("unreachable") and not self._task.ignore_unreachable:
            result["msg"] = f"{result['msg']}\n{leaving.removal_advice(node, settings.names).strip()}".strip()
        if holder := result.get("holder"):
            message = f"Another run is changing this cluster: {holder['run']['who']}. Wait until it has ended."
            if not this_run.is_here(holder["run"]):
                message += f" If it was killed, its lock runs out in {holder['timeout'] - holder['idle']:.0f} s."
            return {"failed": True, "msg": message}
        return result

    def _take_in_order(self, node: str, known: Result) -> Result:
        """Take the first node's lock before the others. A file in the run's scratch folder holds the outcome."""
        file, controller = Path(constants.DEFAULT_LOCAL_TMP, f"gb10-locked-{self._task._uuid}"), os.getppid()
        if node == _first(known):
            result: Result = {"failed": True}
            try:
                return (result := self._take(node, known))
            finally:
                write_bytes(file, b"failed" if result.get("failed") else b"done")
        while (first := read_text(file)) is None and os.getppid() == controller:
            time.sleep(0.01)
        return self._take(node, known) if first == "done" else {"skipped": True}

    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known = task_vars or {}
        if self._task.check_mode:
            return {"changed": False}
        if self._task.args["action"] == "give_back":
            return self.call("lock.give_back", {"run": this_run.describe(os.getppid())}, known)
        result = self._take_in_order(node := str(known["inventory_hostname"]), known)
        if "mended" in result:
            self._tell(node, result)
        if result.get("is_flashing") and self._task.args.get("waits_for_flash", True):
            wait = self.follow(
                node, lambda last: self.call("maintain.wait", last.get("next", {}), known, _RECONNECT_SECONDS)
            )
            return wait if wait.get("failed") or wait.get("unreachable") else result
        return result
