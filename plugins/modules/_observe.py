from __future__ import annotations

DOCUMENTATION = """
module: _observe
short_description: Read a node in one pass
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json

from ..module_utils._node.base import owners_env
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.diagnostics import observe
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    downloads, env = json.loads(given["downloads"]), owners_env.by_model_from_argument(given["owners_env"])
    try:
        return {"facts": observe.observe(given["request"], downloads, given["is_head"], given["waiting"], env)}
    except observe.Postponed as pause:
        return {"finished": False, "progress": str(pause), "waiting": pause.waiting}


if __name__ == "__main__":
    run_module(
        work,
        request={"type": "dict", "required": True},
        downloads={"no_log": True, "required": True},
        owners_env={"no_log": True, "required": True},
        is_head={"type": "bool", "required": True},
        waiting={"type": "dict"},
    )
