from __future__ import annotations

DOCUMENTATION = """
module: _wire
short_description: Announce a node on its QSFP ports, or listen for the others
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import wire
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "listen":
        return {"heard": wire.listen(given["run"], given["node"])}
    wire.announce(given["run"], given["node"])
    return {}


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["announce", "listen"], "required": True},
        run={"required": True},
        node={"required": True},
    )
