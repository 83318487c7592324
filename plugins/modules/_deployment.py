from __future__ import annotations

DOCUMENTATION = """
module: _deployment
short_description: Take one step of a rollout on a node
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import contextlib

from ..module_utils._node.base import models, owners_env, run_lock
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.diagnostics import check_collect
from ..module_utils._node.engine import rehearsal
from ..module_utils._node.rollout import change_note, steps
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.schema.slots import Slot
from ..module_utils._node.teardown import teardown


def _gate(slot: Slot, given: Json) -> Json:
    release, target, wanted = given["release"], given["target"], given["rehearsal"]
    found = check_collect.examine_release(release, target)
    verdicts = rehearsal.rehearse(slot, release, wanted | {"owners_env": given["owners_env"]}, target) if wanted else []
    return {"found": found | {"rehearsal": verdicts}}


_STEPS = steps.STEPS | {"gate": _gate, "retire": lambda slot, given: teardown.retire(slot, given["keep"])}


def work(given: Json, check_mode: bool) -> Json:
    slot = models.slot_of(given["model"])
    if check_mode and given["step"] != "survey":
        return {"changed": True}
    if given["lock"] and not check_mode:
        change_note.require(slot, given["request"].get("note"))
        run_lock.require(**given["lock"])
    env = {"owners_env": owners_env.from_argument(given["owners_env"])} if given["owners_env"] else {}
    with run_lock.renewing() if given["lock"] and not check_mode else contextlib.nullcontext():
        return dict(_STEPS[given["step"]](slot, given["request"] | env))


if __name__ == "__main__":
    run_module(
        work,
        step={"choices": list(_STEPS), "required": True},
        request={"type": "dict", "required": True},
        model={"default": ""},
        lock={"type": "dict"},
        owners_env={"no_log": True},
    )
