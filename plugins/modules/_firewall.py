from __future__ import annotations

DOCUMENTATION = """
module: _firewall
short_description: Load the table that closes Ray and vLLM to the LAN
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.base.store import file_diff, read_text
from ..module_utils._node.network import firewall
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.schema.paths import FIREWALL_RULES


def work(given: Json, check_mode: bool) -> Json:
    diff = file_diff(FIREWALL_RULES, read_text(FIREWALL_RULES), given["rules"])
    if not check_mode:
        firewall.load(given["rules"])
    return {"changed": True, "diff": [diff]}


if __name__ == "__main__":
    run_module(work, rules={"required": True})
