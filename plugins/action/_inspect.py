"""Private: read a node's state or logs. If that fails, return the reason as `silent`; the node stays in the play."""

import json
import os
import time
from pathlib import Path

from ..module_utils._node.base.scrub import Scrubber
from ..module_utils._node.diagnostics import doctor_collect
from ..plugin_utils._controller.config import redactions, variables
from ..plugin_utils._controller.play import log_relay, saved_settings
from ..plugin_utils._controller.play.node_calls import NodeAction, Result

_WAIT_SECONDS = 20
_RETRY_SECONDS = 2


class ActionModule(NodeAction):
    def _read(self, what: str, arguments: Result, secrets: redactions.Redactions, task_vars: Result) -> Result:
        whole = {**arguments, "hidden": json.dumps(secrets)}
        result = self.call(f"inspect.{what}", whole, task_vars)
        if "found" in result:
            return {"found": variables.plain(result["found"])}
        why = " ".join(str(result.get("msg") or "It gave no answer.").split())
        return {"silent": Scrubber(**secrets).text(why)[:400]}

    def _relay(self, folder: Path, node: str, secrets: redactions.Redactions, task_vars: Result) -> None:
        """Pass a node's log lines to `gb10 logs`. With --follow, go on until that command ends."""
        request: Result = {**log_relay.request(folder), "place": None, "wait": _WAIT_SECONDS}
        controller = os.getppid()
        if node not in request["nodes"]:
            return
        while os.getppid() == controller and folder.exists():
            result = self._read("logs", {"request": request}, secrets, task_vars)
            batch = doctor_collect.unpack(result["found"]) if "found" in result else result
            request["place"] = batch.pop("place", request["place"])
            log_relay.put(folder, {"node": node, **batch})
            if not request["follow"]:
                return
            if "silent" in batch:
                self.retries_unreached = True
                time.sleep(_RETRY_SECONDS)

    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, given = task_vars or {}, variables.plain(self._task.args)
        node = str(known["inventory_hostname"])
        settings = saved_settings.load(given.pop("settings"))
        secrets, models = redactions.of(settings, node), [model.name for model in settings.models]
        if given["read"] != "logs":
            return {"changed": False, **self._read(given["read"], {"models": models}, secrets, known)}
        self._relay(Path(given["spool"]), node, secrets, known)
        return {"changed": False}
