"""Private: the controller's steps of stop.yml, remove_node.yml, uninstall.yml and a run with losses."""

from collections.abc import Callable
from typing import Any

from ..module_utils._node.schema.json_values import Json
from ..plugin_utils._controller.config import variables
from ..plugin_utils._controller.config.findings import Refusal, bullets
from ..plugin_utils._controller.config.settings import GROUP
from ..plugin_utils._controller.plan.losses import Loss
from ..plugin_utils._controller.play import asking, from_ansible
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.rollout import leaving

_NOT_REACHED = {"failed": True, "msg": "Its error is above."}


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        if self.given["step"] in ("before_stop", "before_rollback", "confirm"):
            leaving.require_all(task_vars["ansible_play_batch"], task_vars["groups"][GROUP])
        steps: dict[str, Callable[[], Json]] = {
            "before_stop": dict,
            "before_rollback": lambda: {"model": leaving.model_to_roll_back(self.settings)},
            "confirm": self._confirm,
            "confirm_losses": self._confirm_losses,
            "handed_over": self._handed_over,
            "stopped": self._stopped,
            "confirm_poweroff": self._confirm_poweroff,
            "powering_off": self._powering_off,
            "uninstalled": self._uninstalled,
            "staying": self._staying,
            "removed": self._removed,
        }
        return steps[self.given["step"]]()

    def _results(self, argument: str) -> dict[str, Json]:
        return {name: self.given[argument].get(name, _NOT_REACHED) for name in self.settings.names}

    def _conclude(self, lines: list[str]) -> None:
        self.say("\n".join(["Check mode: nothing was changed."] if self._task.check_mode else lines), "conclusion")

    def _confirm_losses(self) -> Json:
        question = leaving.loss_question([Loss(**loss) for loss in self.given["losses"]], self.settings)
        return asking.confirm(question, self.settings, self.given["caller"], self._task.check_mode)

    def _confirm(self) -> Json:
        settings = self.settings
        if settings.remove and settings.stage_only:
            raise Refusal(
                f"With spark_stage_only the model would still need {settings.remove} when that is cleaned, so nothing "
                "was changed. Run without spark_stage_only."
            )
        if settings.only:
            raise Refusal("This takes every model off a node, so spark_only has no place here. Nothing was changed.")
        going = [settings.remove] if settings.remove else settings.names
        leaving.require_lan(settings, [name for name in going if self.given["over_fabric"][name]])
        question = (leaving.removal_question if settings.remove else leaving.uninstall_question)(settings)
        if settings.confirm or not self._task.check_mode:
            question.judge(settings.confirm or asking.ask(question))
        return {
            "leaver": settings.remove,
            "floats": bool(settings.api_address),
            "store": settings.store,
            "keep_models": settings.keep_models,
            "others_stay": bool(settings.remove),
            "confirm_timeout": settings.fabric_confirm_timeout,
        }

    def _confirm_poweroff(self) -> Json:
        question = leaving.yes_or_no(f"This powers off {', '.join(self.settings.workers)}.", needs_answer=False)
        return asking.confirm(question, self.settings, self.given["caller"], self._task.check_mode)

    def _handed_over(self) -> Json:
        self._display.warning(f"{self.given['cut']} connections outlasted spark_drain_timeout and were cut off.")
        return {}

    def _powering_off(self) -> Json:
        results = {name: each for name, each in self._results("scheduled").items() if name in self.settings.workers}
        going = [name for name, result in results.items() if leaving.state(result) == "stopped"]
        self._conclude(
            [f"Powering off {', '.join(going)} in ten seconds. At power-on, serving returns by itself."] * bool(going)
        )
        self.judge(leaving.unfinished(results, "so it may still be on."), "Not all nodes power off")
        return {}

    def _stopped(self) -> Json:
        results = self._results("halted")
        nodes = {name: leaving.state(result) for name, result in results.items()}
        stopped = ", ".join(name for name in nodes if nodes[name] == "stopped")
        which = f" {', '.join(self.settings.only)}" * bool(self.settings.only)
        models = "models" if len(self.settings.chosen) > 1 else "model"
        lines = (
            [f"Stopped{which} on {stopped}, also across reboots. site.yml starts the {models} again."]
            if stopped
            else []
        )
        consequence = "so its ranks may run, now or after a boot."
        faults = [str(each) for each in leaving.unfinished(results, consequence, self.settings.names)]
        if faults:
            lines += ["Stop again when this is put right:", bullets(faults)]
        report = {"ok": not faults, "nodes": nodes, "text": "\n".join(lines)}
        self._conclude(lines)
        return {"report": report} | ({"failed": True, "msg": "Not every node has stopped."} if faults else {})

    def _uninstalled(self) -> Json:
        halted, removed = self._results("halted"), self._results("removed")
        results = {name: removed[name] if leaving.state(halted[name]) == "stopped" else halted[name] for name in halted}
        clean = ", ".join(name for name, result in results.items() if leaving.state(result) == "stopped")
        if clean:
            self._conclude([f"gb10.cluster is off {clean}. Debian packages stay.", *leaving.leftovers(results)])
        self.judge(leaving.unfinished(results, "so it is not clean."), "uninstall.yml has to run again")
        return {}

    def _staying(self) -> Json:
        facts = from_ansible.facts(self.given["observed"], {}, self.settings.names)
        if len(facts) < len(self.settings.nodes):
            raise Refusal(f"The nodes that stay were not set up, so {self.settings.remove} was left as it is.")
        return {"machines": {node["host"]["boot_id"]: name for name, node in facts.items()}}

    def _removed(self) -> Json:
        settings, given = self.settings, self.given
        leaver, new_key = str(settings.remove), "api_key" in given["changed_keys"]
        if given["halted"].get("unreachable"):
            key = "the revoked API key" if new_key else "the API key"
            self._display.warning(
                f"{leaver} did not answer, so it still has our units, {key} and its fabric addresses. If it "
                "comes back, run this command again with its line in the inventory."
            )
            lines = [f"The cluster serves without {leaver}."]
        else:
            lines = [f"{leaver} has left.", *leaving.leftovers({leaver: given["removed"]})]
        was_head = variables.convert("spark_node", given["number"]) < settings.head.number
        self._conclude(lines + leaving.next_steps(settings, was_head, given["url"], new_key))
        return {}
