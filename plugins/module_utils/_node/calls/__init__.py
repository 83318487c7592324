"""The functions that the module `_node` calls: `job.start` is `start` in job.py. Each takes `check_mode` first."""

import importlib

from ..base.errors import NodeError, describe
from ..schema.json_values import Json


def run(call: str, arguments: Json, check_mode: bool) -> Json:
    """Return a call's result, or its error in plain words."""
    file, _, function = call.partition(".")
    work = getattr(importlib.import_module(f"{__name__}.{file}"), function)
    try:
        return {"changed": False, **work(check_mode, **arguments)}
    except (NodeError, OSError) as error:
        return {"failed": True, "msg": describe(error)}
