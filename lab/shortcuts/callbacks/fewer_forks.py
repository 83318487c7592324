"""On the controller: fork no worker for a task that is skipped, and load before the fork what each worker needs.

It reaches into Ansible's executor, so it acts only on the release that it was written for.
"""

from __future__ import annotations

import gc
import importlib
from typing import Any

from ansible.plugins.callback import CallbackBase
from ansible.release import __version__

_RELEASE = "2.19."
_WORKERS_IMPORTS = (
    "ansible.module_utils._internal._json._profiles._module_legacy_c2m",
    "ansible.module_utils._internal._json._profiles._module_legacy_m2c",
    "ansible.plugins.action.normal",
)


def _skipped(task: Any, variables: dict[str, Any]) -> dict[str, Any] | None:
    """Return the result that a worker would give, if the task is a plain one whose condition is false."""
    if not task.when or task.loop is not None or task.loop_with or task.delegate_to or task.no_log:
        return None
    result = {"changed": False, "skipped": True, "skip_reason": "Conditional result was False"}
    try:
        return None if task._resolve_conditional(task.when, variables.copy(), result_context=result) else result
    except Exception:  # the worker meets it again, and reports it
        return None


def _install() -> None:
    from ansible._internal._task import TaskContext
    from ansible.executor.process.worker import WorkerProcess
    from ansible.executor.task_result import _RawTaskResult

    fork = WorkerProcess.start

    def start(worker: Any) -> None:
        with TaskContext(worker._task):
            result = _skipped(worker._task, worker._task_vars)
        if result:
            worker._final_q.send_task_result(_RawTaskResult(worker._host, worker._task, result, {}))
        else:
            fork(worker)

    WorkerProcess.start = start
    for name in _WORKERS_IMPORTS:
        importlib.import_module(name)
    gc.set_threshold(100_000)


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "fewer_forks"

    def v2_playbook_on_start(self, playbook: Any) -> None:
        if __version__.startswith(_RELEASE):
            _install()
