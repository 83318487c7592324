"""Private: check the inventory before any connection, and say what the nodes have to look at."""

from __future__ import annotations

import importlib.util
import secrets
import sys
from typing import Any

from ..plugin_utils._controller.action import ControllerAction
from ..plugin_utils._controller.findings import Refusal

# Ansible loads this file before it forks its workers, which would otherwise each do this again.
if _HAS_NETADDR := importlib.util.find_spec("netaddr") is not None:
    from ..plugin_utils._controller import from_ansible, plan, settings, variables

    variables.declared()


class ActionModule(ControllerAction):
    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        if not _HAS_NETADDR:
            raise Refusal(
                f"gb10.cluster needs netaddr in Ansible's own Python: {sys.executable} -m pip install netaddr"
            )
        found = from_ansible.in_play(task_vars, self._templar.template)
        settings.refuse_placeholders(found)
        concerns = self._task.args.get("concerns")
        if concerns is None:
            return {"head": found.head.name}
        from_ansible.plannable(found)
        playing = set(task_vars["ansible_play_batch"])
        if playing != set(found.names):
            raise Refusal(
                f"This run covers {', '.join(sorted(playing))}, and the cluster is {', '.join(found.names)}. All "
                "ranks change together or not at all: run on the whole group, without --limit or serial. Nodes that "
                "are already right are left as they are."
            )
        return {"head": found.head.name, "run": secrets.token_hex(8), "request": plan.request(found, concerns)}
