from __future__ import annotations

DOCUMENTATION = """
module: _gateway
short_description: Run the gateway on the head, and on no other node
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import gateway, gateway_setup
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["port"] is None:
        return {"changed": gateway.remove(check_mode)}
    return {"changed": gateway_setup.apply(given["port"], given["certificate"], check_mode)}


if __name__ == "__main__":
    run_module(work, port={"type": "int"}, certificate={"no_log": True})
