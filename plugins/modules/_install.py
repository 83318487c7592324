from __future__ import annotations

DOCUMENTATION = """
module: _install
short_description: Make our folders and install gb10-node
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import install
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    return install.ensure(given["program"], check_mode)


if __name__ == "__main__":
    run_module(work, program={"no_log": True, "required": True})
