"""Private: apply what the nodes remember to the saved settings, and say which nodes the run goes on without."""

import time
from typing import Any

from ..plugin_utils._controller.config.remembered import ledger, recall
from ..plugin_utils._controller.play import from_ansible, saved_settings, this_run, unreached
from ..plugin_utils._controller.play.action import ControllerAction

_FROZEN = {"unreachable": True, "msg": "It gave no answer in time."}
_DROPPED = {"unreachable": True, "msg": "It has left the play."}


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        earlier, playing = self.given["inventory"], task_vars["ansible_play_batch"]
        settings = saved_settings.load(handle := earlier["settings"])
        recalled = {name: found for name in settings.names if (found := saved_settings.load_part(handle, name))}
        left_out = [name for name in settings.names if name not in playing and not unreached.was_noted(name)]
        failures = {
            name: unreached.result(self._task, name) or (_FROZEN if name in playing else _DROPPED)
            for name in settings.names
            if name not in (*recalled, *left_out)
        }
        silent = [
            name for name, result in failures.items() if result.get("unreachable") and self.given["needs"] == "some"
        ]
        recorded = ledger.read(recalled.values())
        settings = from_ansible.with_kept_secrets(settings, recorded)
        settings = recall.apply(settings, recall.Answers(recalled, silent, left_out), this_run.person(), time.time())
        if (
            self.given["needs"] == "some"
            and {"gateway", "service"} & {*earlier.get("concerns", ())}
            and not settings.stage_only
        ):
            settings = recall.with_record(from_ansible.require_plannable(settings), recalled, recorded)
        saved_settings.save(settings, handle)
        skipped = [node.name for node in settings.absent if node.name not in settings.away]
        for name, result in (dict.fromkeys({*skipped} - {*left_out}, _DROPPED) | failures).items():
            unreached.note(self._task, name, result)
        return dict(earlier) | {
            "head": settings.head.name,
            "away": {name: failures[name]["msg"] for name in settings.away},
            "lent": list(settings.lent),
            "skipped": skipped,
            "is_whole": not settings.left_alone,
        }
