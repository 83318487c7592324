"""Private: the controller's steps of stop.yml, remove_node.yml and uninstall.yml."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ansible.errors import AnsiblePromptInterrupt, AnsiblePromptNoninteractive

from ..module_utils._node.store import Json
from ..plugin_utils._controller import from_ansible, leaving, variables
from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.findings import Refusal, bullets
from ..plugin_utils._controller.settings import GROUP, Settings

_NOT_REACHED = {"failed": True, "msg": "Its error is above."}


def _results(task_vars: Json, names: Iterable[str], register: str) -> dict[str, Json]:
    return {name: variables.plain(task_vars["hostvars"][name].get(register, _NOT_REACHED)) for name in names}


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        steps = {
            "before_stop": self._whole,
            "stopped": self._stopped,
            "confirm_uninstall": self._confirm,
            "uninstalled": self._uninstalled,
            "confirm_removal": self._confirm,
            "staying": self._staying,
            "removed": self._removed,
        }
        return steps[self._task.args["step"]](from_ansible.in_play(task_vars, self._templar.template), task_vars)

    def _conclude(self, lines: list[str]) -> None:
        self.say("\n".join(["Check mode: nothing was changed."] if self._task.check_mode else lines))

    def _whole(self, settings: Settings, task_vars: Json) -> Json:
        leaving.require_all(task_vars["ansible_play_batch"], task_vars["groups"][GROUP])
        return {}

    def _ask(self, question: leaving.Question) -> str | None:
        try:
            typed = self._display.prompt_until(f"{question.consequence}\nType {question.expected} to go ahead:")
        except AnsiblePromptNoninteractive:
            return None
        except AnsiblePromptInterrupt:
            raise Refusal("Interrupted; nothing was changed.") from None
        return str(typed.decode(errors="replace")).strip()

    def _confirm(self, settings: Settings, task_vars: Json) -> Json:
        self._whole(settings, task_vars)
        question = (leaving.removal_question if settings.remove else leaving.uninstall_question)(settings)
        if settings.confirm or not self._task.check_mode:
            question.judge(settings.confirm or self._ask(question))
        return {
            "leaver": settings.remove,
            "keep_models": settings.keep_models,
            "confirm_timeout": settings.fabric_confirm_timeout,
        }

    def _stopped(self, settings: Settings, task_vars: Json) -> Json:
        results = _results(task_vars, settings.names, "_teardown_halted")
        nodes = {name: leaving.state(result) for name, result in results.items()}
        stopped = ", ".join(name for name in nodes if nodes[name] == "stopped")
        lines = [f"Stopped on {stopped}, also across reboots. site.yml starts the model again."] if stopped else []
        faults = [str(each) for each in leaving.unfinished(results, "so its ranks may run, now or after a boot.")]
        if faults:
            lines += ["Stop again when this is put right:", bullets(faults)]
        report = {"ok": not faults, "nodes": nodes, "text": "\n".join(lines)}
        self._conclude(lines)
        return {"report": report} | ({"failed": True, "msg": "Not every node has stopped."} if faults else {})

    def _uninstalled(self, settings: Settings, task_vars: Json) -> Json:
        halted = _results(task_vars, settings.names, "_teardown_halted")
        removed = _results(task_vars, settings.names, "_teardown_removed")
        results = {name: removed[name] if leaving.state(halted[name]) == "stopped" else halted[name] for name in halted}
        clean = ", ".join(name for name, result in results.items() if leaving.state(result) == "stopped")
        if clean:
            self._conclude([f"gb10.cluster is off {clean}. Debian packages stay.", *leaving.leftovers(results)])
        self.judge(leaving.unfinished(results, "so it is not clean."), "uninstall.yml has to run again")
        return {}

    def _staying(self, settings: Settings, task_vars: Json) -> Json:
        facts = from_ansible.facts(task_vars, settings.names)
        if len(facts) < len(settings.nodes):
            raise Refusal(f"The nodes that stay were not set up, so {settings.remove} was left as it is.")
        return {"machines": {node["host"]["boot_id"]: name for name, node in facts.items()}}

    def _removed(self, settings: Settings, task_vars: Json) -> Json:
        leaver, hostvars = str(settings.remove), task_vars["hostvars"]
        if task_vars["_teardown_halted"].get("unreachable"):
            self._display.warning(
                f"{leaver} did not answer, so it still has our units, the API key and its fabric addresses. If it "
                "comes back, run this command again with its line in the inventory."
            )
            lines = [f"The cluster serves without {leaver}."]
        else:
            lines = [f"{leaver} has left.", *leaving.leftovers(_results(task_vars, [leaver], "_teardown_removed"))]
        was_head = variables.convert("spark_node", hostvars[leaver]["spark_node"]) < settings.head.number
        self._conclude(
            lines + leaving.next_steps(settings, was_head, hostvars[settings.head.name]["_preflight_plan"]["url"])
        )
        return {}
