from __future__ import annotations

DOCUMENTATION = """
module: _share
short_description: Offer a node's folders to its peers, or stop doing so
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import share
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if not check_mode and given["spec"]:
        share.open_(given["spec"], given["secret"])
    elif not check_mode:
        share.close()
    return {}


if __name__ == "__main__":
    run_module(work, spec={"type": "dict"}, secret={"no_log": True})
