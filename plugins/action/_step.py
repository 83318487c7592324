"""Private: take one step of an activation on a node, if it has a part in it, and note the outcome in the ledger."""

from __future__ import annotations

import os

from ansible import constants

from ..plugin_utils._controller import activation, this_run, variables
from ..plugin_utils._controller.following import FollowingAction, Result
from ..plugin_utils._controller.ledger import Ledger

_RECONNECT_SECONDS = 30


class ActionModule(FollowingAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, given = task_vars or {}, variables.plain(self._task.args)
        ledger, node = Ledger(constants.DEFAULT_LOCAL_TMP), str(known["inventory_hostname"])
        step, batch, state = given["step"], given.get("batch"), ledger.state
        request = activation.request(ledger, step, batch, node)
        if request is None:
            return {"skipped": True, "done": False}
        if request.pop("planned", False):
            request["wanted"] = known["_preflight_plan"]["nodes"][node]["deployment"]
        lock = {"run": this_run.describe(os.getppid()), "timeout": state["lock_timeout"]}
        arguments = {"step": step.removeprefix("drained_"), "lock": lock}
        lost = any(entry["node"] == node and entry["result"]["lost"] for entry in ledger.failures("forward"))

        def call(last: Result) -> Result:
            ready = {"ready": list(ledger.results(state["leg"], step))} if step == "prove" else {}
            whole = arguments | {"request": request | ready | last.get("next", {})}
            return self.call("gb10.cluster._deployment", whole, known, 0 if lost else _RECONNECT_SECONDS)

        result = variables.plain(self.follow(node, call, lambda: activation.has_failed(ledger)))
        result.pop("invocation", None)
        if result.get("failed") or result.get("unreachable"):
            unreachable = bool(result.get("unreachable")) or "module_stdout" in result
            error = ("It stopped answering. " if result.get("unreachable") else "") + str(result.get("msg", "")).strip()
            ledger.note(state["leg"], batch, step, node, {"error": error or f"{step} failed", "lost": unreachable})
            self._display.display(f"  {node} failed: {error.partition(chr(10))[0]}", color=constants.COLOR_ERROR)
            return {"changed": False, "done": False}
        if "warning" in result:
            self._display.warning(f"{node}: {result['warning']}")
        ledger.note(state["leg"], batch, step, node, result)
        return {"changed": result.get("changed", False), "done": True} | {
            k: result[k] for k in ("diff",) if k in result
        }
