"""Private: find the node's address on the LAN, and give the connection variables that keep the run on it."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils._node.base.store import exclusive
from ..plugin_utils._controller.play import route, unreached

# Ansible's own name for a shared connection ignores the address, and would reuse one that goes over the fabric.
_CONTROL_PATH = "%(directory)s/%%C"


def _resolve_in_turn(names: Sequence[str]) -> dict[str, str]:
    with exclusive(Path(constants.DEFAULT_LOCAL_TMP)):
        return route.resolve(names)


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        connection = self._connection
        if connection.transport != "ssh":
            return {"changed": False, "over_fabric": False}
        usual, usual_path = connection.get_option("ssh_args") or "", connection.get_option("control_path")
        host, errors = (task_vars or {})["inventory_hostname"], list[AnsibleError]()

        def variables(options: Sequence[str]) -> dict[str, str | None]:
            """Put the options first, since ssh keeps the first value that it is given."""
            path = usual_path or (_CONTROL_PATH if options else None)
            return {"ssh_args": f"{shlex.join(options)} {usual}", "control_path": path}

        def probe(options: Sequence[str], waiting: Sequence[str]) -> str:
            given = variables(options)
            connection.set_option("ssh_args", f"{shlex.join(waiting)} {given['ssh_args']}")
            connection.set_option("control_path", given["control_path"])
            try:
                answer = str(connection.exec_command(route.PROBE, sudoable=False)[1].decode(errors="replace"))
            except AnsibleError as error:  # the next task reports it
                errors.extend([] if options else [error])
                raise route.Unreached(str(error)) from None
            for peer in route.silent_peers(answer):
                unreached.note_silent(peer)
            return answer

        def ask(options: Sequence[str]) -> str:
            return (
                probe(options, ())
                if options
                else route.briefly_first(partial(probe, ()), partial(unreached.is_silent, host))
            )

        try:
            choice = route.choose(ask(["-G"]), ask, _resolve_in_turn)
        except route.Unreached:
            choice = route.Choice()
        if not choice.is_reached and errors and isinstance(errors[-1], AnsibleConnectionFailure):
            unreached.note(self._task, host, {"unreachable": True, "msg": str(errors[-1])})
        if choice.note:
            self._display.warning(f"{choice.note} It is reached there.")
        return {
            "changed": False,
            "over_fabric": choice.over_fabric,
            **(variables(choice.route.options) if choice.route else {}),
        }
