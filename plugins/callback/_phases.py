"""Private: tell `gb10` the phase of the tasks that follow, which playbooks and roles declare as `_gb10_phase`."""

from ansible.playbook.task import Task
from ansible.plugins.callback import CallbackBase

from ..plugin_utils._controller.play import news

DOCUMENTATION = """
name: _phases
type: notification
short_description: Private. Tell the gb10 command each task's phase
description: The C(gb10) command enables this for its own runs.
"""


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NEEDS_ENABLED = True
    _phase: str | None = None

    def v2_playbook_on_task_start(self, task: Task, is_conditional: bool) -> None:
        # These are the variables of the task and of the blocks and imports around it, and never the inventory's.
        known = task.get_vars()
        step, part = (known.get(loop_var, {}).get("phase") for loop_var in ("rollout_step", "_gb10_part"))
        phase = step or known.get("_gb10_phase") or part
        if phase != self._phase:
            self._phase = phase
            news.tell("phase", detail=phase or "")
