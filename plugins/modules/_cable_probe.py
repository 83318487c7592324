from __future__ import annotations

DOCUMENTATION = """
module: _cable_probe
short_description: Announce a node on its QSFP ports, or listen for the others
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.network import cable_probe
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["action"] == "listen":
        return {"heard": cable_probe.listen(given["run"], given["node"])}
    cable_probe.announce(given["run"], given["node"])
    return {}


if __name__ == "__main__":
    run_module(
        work,
        action={"choices": ["announce", "listen"], "required": True},
        run={"required": True},
        node={"required": True},
    )
