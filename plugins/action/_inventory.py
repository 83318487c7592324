"""Private: check the inventory before any connection, save its settings, and return which facts to gather."""

import importlib.util
import secrets
import sys
from pathlib import Path
from typing import Any

from ..plugin_utils._controller.config.findings import Refusal
from ..plugin_utils._controller.play import command_line, saved_settings, strategy, unreached
from ..plugin_utils._controller.play.action import ControllerAction

# Ansible loads this file before it forks its workers, which would otherwise each do this again.
if _HAS_NETADDR := importlib.util.find_spec("netaddr") is not None:
    from ..plugin_utils._controller.config import loading, variables
    from ..plugin_utils._controller.config.remembered import recall  # noqa: F401 - for _recall
    from ..plugin_utils._controller.plan import plan, selection
    from ..plugin_utils._controller.play import from_ansible

    variables.declared()


class ActionModule(ControllerAction):
    def _selected_parts(self, task_vars: dict[str, Any]) -> list[str]:
        """Return the parts of site.yml that the command line's tags select, and name the others."""
        inherited = {str(tag) for tag in self._task.tags} - {"always"}
        parts = command_line.parts(task_vars["ansible_run_tags"], task_vars["ansible_skip_tags"], inherited)
        if left_out := [part for part in command_line.PARTS if part not in parts]:
            self.say(f"The tags select {', '.join(parts) or 'no part'}. Left as it is: {', '.join(left_out)}.")
        return parts

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        strategy.require_linear(self._templar.template(self._task.get_play().strategy))
        parts = self._selected_parts(task_vars) if self.given.get("by_tags") else None
        if parts == []:
            return {"parts": parts}
        if not _HAS_NETADDR:
            raise Refusal(
                f"gb10.cluster needs netaddr in Ansible's own Python: {sys.executable} -m pip install netaddr"
            )
        sources = [str(source) for source in task_vars.get("ansible_inventory_sources") or []]
        from_ansible.check_files(sources)
        manager = self._task.get_variable_manager()._inventory
        from_ansible.check_inventory(manager, self._loader, sources, Path(task_vars["playbook_dir"]))
        found = from_ansible.in_play(task_vars, self._templar.template, bool(self.given.get("removing")))
        loading.refuse_placeholders(found)
        loading.require_named_node(found, task_vars.get("_gb10_about"))
        result = {
            "head": found.head.name,
            "only": found.only,
            "has_alert_url": bool(found.alert_url),
            "drain_timeout": found.drain_timeout,
            "settings": saved_settings.save(found),
        }
        if (concerns := selection.concerns(parts) if parts else self.given.get("concerns")) is None:
            return result
        from_ansible.require_plannable(found)
        playing = set(task_vars["ansible_play_batch"])
        missing = [name for name in found.names if name not in playing and not unreached.was_noted(name)]
        if playing - {*found.names} or (
            missing and not (self.given.get("takes_limit") and task_vars.get("ansible_limit"))
        ):
            raise Refusal(
                f"This run covers {', '.join(sorted(playing))}, and the cluster is {', '.join(found.names)}. All "
                "ranks change together or not at all: run on the whole group, without --limit or serial. Nodes that "
                "are already right are left as they are."
            )
        return result | {
            "parts": parts,
            "concerns": concerns,
            "firmware": found.update_firmware,
            "run": secrets.token_hex(8),
            "request": plan.request(found, concerns),
        }
