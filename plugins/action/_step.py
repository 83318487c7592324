"""Private: take one step of a rollout on a node, if it has a part in it, and note the outcome."""

import os

from ansible import constants

from ..module_utils._node.base import owners_env
from ..plugin_utils._controller.config import secrets, variables
from ..plugin_utils._controller.play import news, saved_settings, this_run
from ..plugin_utils._controller.play.following import FollowingAction, Result
from ..plugin_utils._controller.rollout import activation
from ..plugin_utils._controller.rollout.rollout_state import RolloutState

_RECONNECT_SECONDS = 30


class ActionModule(FollowingAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, given = task_vars or {}, variables.plain(self._task.args)
        rollout, node = RolloutState(constants.DEFAULT_LOCAL_TMP), str(known["inventory_hostname"])
        step, batch, state = given["step"], given.get("batch"), rollout.decided
        request = activation.request(rollout, step, batch, node)
        if request is None:
            return {"skipped": True, "done": False}
        lock = {"run": this_run.describe(os.getppid()), "timeout": state["lock_timeout"]}
        arguments = {"step": step.removeprefix("drained_"), "lock": lock, "model": state["slot"]}
        if request.pop("planned", False):
            request["wanted"] = given["planned"]
            settings = saved_settings.load(given["settings"]).of(state["model"])
            arguments["owners_env"] = owners_env.to_argument(secrets.env(settings.on(node)))
        lost = any(entry["node"] == node and entry["result"]["lost"] for entry in rollout.failures("forward"))

        def call(last: Result) -> Result:
            peers: Result = {}
            if sign := last.get("compiled"):
                rollout.note_compiling(state["leg"], node, sign["ago"], sign["nodes"])
            if step == "prove":
                peers["ready"] = list(rollout.results(state["leg"], step))
                peers["compiled_ago"] = rollout.compiled_ago(state["leg"], node)
            whole = arguments | {"request": request | peers | last.get("next", {})}
            return self.call("gb10.cluster._deployment", whole, known, 0 if lost else _RECONNECT_SECONDS)

        kind: news.Kind = "engine_log" if step == "prove" else "progress"
        result = variables.plain(self.follow(node, call, lambda: activation.has_failed(rollout), kind))
        result.pop("invocation", None)
        if result.get("failed") or result.get("unreachable"):
            unreachable = bool(result.get("unreachable")) or "module_stdout" in result
            error = ("It stopped answering. " if result.get("unreachable") else "") + str(result.get("msg", "")).strip()
            rollout.note(state["leg"], batch, step, node, {"error": error or f"{step} failed", "lost": unreachable})
            reason = error.partition("\n")[0]
            news.tell("step_failed", f"  {node} failed: {reason}", node, reason, constants.COLOR_ERROR)
            return {"changed": False, "done": False}
        if "warning" in result:
            self._display.warning(f"{node}: {result['warning']}")
        rollout.note(state["leg"], batch, step, node, result)
        return self.on_host(
            {"changed": result.get("changed", False), "done": True, "diff": result.get("diff", [])}, node
        )
