from __future__ import annotations

DOCUMENTATION = """
module: _teardown
short_description: Stop a node's ranks, or take gb10.cluster off it
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import teardown
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "halt":
        return teardown.halt(given["staying"], check_mode)
    if given["action"] == "prepare":
        return teardown.prepare(given["confirm_timeout"], given["program"], check_mode)
    return teardown.remove_all(given["keep_models"], check_mode)


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["halt", "prepare", "remove"], "required": True},
        staying={"type": "dict", "default": {}},
        confirm_timeout={"type": "int"},
        program={"type": "str"},
        keep_models={"type": "bool", "default": True},
    )
