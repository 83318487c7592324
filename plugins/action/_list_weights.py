"""Private: list the weights that the nodes hold, and choose those to delete."""

from dataclasses import asdict
from typing import Any

from ..plugin_utils._controller.config.findings import Refusal
from ..plugin_utils._controller.plan.models import weights
from ..plugin_utils._controller.play import from_ansible
from ..plugin_utils._controller.play.action import ControllerAction


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        settings, confirmed = self.settings, self.given["confirmed"]
        facts = from_ansible.facts(self.given["observed"], {}, settings.names)
        problems = {name: "It did not answer." for name in settings.names if name not in facts}
        for name, node in facts.items():
            problems.update((name, each["fault"]) for each in node["state"]["damage"] if each["mending"] == "mount")
        if problems and confirmed:
            raise Refusal(*(f"Nothing was deleted. {name}: {problem}" for name, problem in problems.items()))
        listed = weights.listing(settings, facts) if facts else []
        unused = [each.id for each in listed if not each.in_use]
        going = [folder for folder in unused if folder in confirmed]
        report = {
            "weights": [asdict(each) for each in listed if each.id not in going],
            "pruned": [asdict(each) for each in listed if each.id in going],
            "frees": {name: weights.freed(node, going if confirmed else unused) for name, node in facts.items()},
            "stores": {name: node["state"]["store"]["place"] for name, node in facts.items()},
            "other_files": {name: node["state"]["store"]["other_files"] for name, node in facts.items()},
            "problems": problems,
        }
        return {"report": report, "going": going}
