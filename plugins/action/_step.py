"""Private: run one step of a procedure on a node, if the step involves that node, and record the outcome."""

import os
from typing import cast

from ansible import constants

from ..module_utils._node.rollout.procedure import FABRIC
from ..module_utils._node.schema.step_records import Outcome
from ..plugin_utils._controller.config import secrets, variables
from ..plugin_utils._controller.play import news, saved_settings, this_run
from ..plugin_utils._controller.play.node_calls import NodeAction, Result
from ..plugin_utils._controller.rollout.journal import Journal

_RECONNECT_SECONDS = 30


def _outcome(result: Result) -> Outcome:
    """Turn a module's result into a step's outcome."""
    if not (result.get("failed") or result.get("unreachable")):
        return cast(Outcome, variables.plain(result))
    error = "It stopped answering. " * bool(result.get("unreachable")) + str(result.get("msg", "")).strip()
    return {
        "error": error or "It gave no reason.",
        "lost": bool(result.get("unreachable")) or "module_stdout" in result,
    }


class ActionModule(NodeAction):
    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        known, journal = task_vars or {}, Journal(constants.DEFAULT_LOCAL_TMP)
        node, index, results = str(known["inventory_hostname"]), int(self._task.args["index"]), journal.present()
        step = results.leg.steps[index]
        if not results.is_due(index, node):
            return {"skipped": True}
        if step.name == FABRIC.name:  # the next task runs this step
            return {}
        settings = saved_settings.load(self._task.args["settings"])
        lock = {"run": this_run.describe(os.getppid()), "timeout": settings.lock_timeout}
        arguments = {"step": step.name, "lock": lock, "model": results.leg.slot}
        if "env_of" in step.requests[node]:
            env = secrets.env(settings.of(step.requests[node]["env_of"]).on(node))
            arguments["owners_env"] = env
        outcome: Outcome = {}

        def call(_: Result) -> Result:
            nonlocal outcome
            request, patience = results.request(index, node, outcome), _RECONNECT_SECONDS * (not journal.has_lost(node))
            result = self.call("step.take", arguments | {"request": request}, known, patience)
            results.record(index, node, outcome := _outcome(result))
            return result

        self.follow(node, call, results.has_ended, "engine_log" if step.name == "prove" else "progress")
        if "error" in outcome:
            if outcome["lost"]:
                journal.lose(node)
            reason = outcome["error"].partition("\n")[0]
            news.tell("step_failed", f"  {node} failed: {reason}", node, reason, constants.COLOR_ERROR)
        if "warning" in outcome:
            self._display.warning(f"{node}: {outcome['warning']}")
        return self.on_host({"changed": outcome.get("changed", False), "diff": outcome.get("diff", [])}, node)
