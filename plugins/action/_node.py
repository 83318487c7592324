"""Private: call a function on a node, and repeat the call until it has finished. Its diffs get the node's name."""

from pathlib import Path

from ansible import constants

from ..plugin_utils._controller.config import variables
from ..plugin_utils._controller.play import news
from ..plugin_utils._controller.play.node_calls import NodeAction, Result
from ..plugin_utils._controller.rollout import leaving

_RECONNECT_SECONDS = 180  # for a call that only waits


class ActionModule(NodeAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, arguments = task_vars or {}, variables.plain(self._task.args)
        node, name = str(known["inventory_hostname"]), arguments.pop("call")
        # Hosts wait in processes of their own. A file in this run's scratch folder tells them that one has failed.
        waits, alarm = name.endswith(".wait"), Path(constants.DEFAULT_LOCAL_TMP, f"gb10-failed-{self._task._uuid}")
        result = self.follow(
            node,
            lambda last: self.call(name, arguments | last.get("next", {}), known, _RECONNECT_SECONDS * waits),
            alarm.exists,
        )
        if waits and (result.get("failed") or result.get("unreachable")):
            alarm.touch()
        elif not result.get("finished", True):
            news.tell("stopped_waiting", node=node)
            return {**result, "failed": True, "msg": "Stopped waiting, because another node has failed."}
        if result.get("unreachable") and name == "read.facts" and not self._task.ignore_unreachable:
            advice = leaving.removal_advice(node, known["groups"]["spark"]).strip()
            result["msg"] = f"{result['msg'].rstrip()}\n{advice}".rstrip()
        return self.on_host(result, node)
