from __future__ import annotations

DOCUMENTATION = """
module: _firewall
short_description: Load or remove the table that closes Ray and vLLM to the LAN
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import firewall
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    changed = firewall.apply(given["spec"], check_mode) if given["spec"] else firewall.remove(check_mode)
    return {"changed": changed, "surroundings": firewall.surroundings()}


if __name__ == "__main__":
    run_module(work, spec={"type": "dict"})
