from __future__ import annotations

DOCUMENTATION = """
module: _deployment
short_description: Take one step of a rollout on a node
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import contextlib

from ..module_utils._node.base import owners_env, run_lock
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.rollout import change_note
from ..module_utils._node.rollout.steps import STEPS
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    if check_mode and given["step"] != "survey":
        return {"changed": True}
    if given["lock"] and not check_mode:
        change_note.require(given["request"].get("note"))
        run_lock.require(**given["lock"])
    env = {"owners_env": owners_env.from_argument(given["owners_env"])} if given["owners_env"] else {}
    with run_lock.renewing() if given["lock"] and not check_mode else contextlib.nullcontext():
        return dict(STEPS[given["step"]](given["request"] | env))


if __name__ == "__main__":
    run_module(
        work,
        step={"choices": list(STEPS), "required": True},
        request={"type": "dict", "required": True},
        model={},
        lock={"type": "dict"},
        owners_env={"no_log": True},
    )
