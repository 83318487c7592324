from __future__ import annotations

DOCUMENTATION = """
module: _address
short_description: Take a node's part in giving spark_api_address to one gateway
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from collections.abc import Callable

from ..module_utils._node.base import run_lock
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.gateway import handover
from ..module_utils._node.schema.json_values import Json

_ACTIONS: dict[str, Callable[..., Json]] = {
    action.__name__: action
    for action in (handover.await_election, handover.withdraw, handover.relay, handover.give_up, handover.stand_by)
}


def work(given: Json, check_mode: bool) -> Json:
    if check_mode:
        return {}
    with run_lock.renewing():
        return _ACTIONS[given["action"]](**given["request"])


if __name__ == "__main__":
    run_module(work, action={"choices": list(_ACTIONS), "required": True}, request={"type": "dict", "default": {}})
