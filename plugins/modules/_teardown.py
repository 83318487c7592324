from __future__ import annotations

DOCUMENTATION = """
module: _teardown
short_description: Stop a node's ranks, remove one of our services, or take gb10.cluster off the node
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.schema.slots import Slot
from ..module_utils._node.teardown import services, teardown


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "halt":
        return teardown.halt(given["staying"], check_mode, given["only"])
    if given["action"] == "prepare":
        return teardown.prepare(given["confirm_timeout"], check_mode)
    if given["action"] == "remove_watchdog":
        return {"changed": services.remove_watchdog(Slot(given["slot"]), check_mode)}
    if given["action"] == "remove_service":
        return {"changed": services.REMOVE[given["service"]](check_mode)}
    return teardown.remove_all(given["store"], given["keep_models"], given["others_stay"], check_mode)


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["halt", "prepare", "remove_watchdog", "remove_service", "remove"], "required": True},
        staying={"type": "dict", "default": {}},
        slot={},
        only={"type": "list", "default": []},
        confirm_timeout={"type": "int"},
        service={"choices": list(services.REMOVE)},
        store={},
        keep_models={"type": "bool", "default": True},
        others_stay={"type": "bool", "default": False},
    )
