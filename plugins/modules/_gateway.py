from __future__ import annotations

DOCUMENTATION = """
module: _gateway
short_description: Give HAProxy its configuration, with this node's keys and replicas
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.gateway import gateway_setup
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    wanted = given["wanted"]
    config, port, certificate = wanted["config"], wanted["port"], given["certificate"]
    return gateway_setup.apply(
        config, port, certificate, check_mode, wanted["replicas"], wanted["routes"], wanted.get("node")
    )


if __name__ == "__main__":
    run_module(work, wanted={"type": "dict", "required": True}, certificate={"no_log": True})
