from __future__ import annotations

DOCUMENTATION = """
module: _watchdog
short_description: Run or remove the watchdog
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json
from ..module_utils._node.watchdog import setup


def work(given: Json, check_mode: bool) -> Json:
    return {"changed": setup.apply(given["settings"], check_mode) if given["settings"] else setup.remove(check_mode)}


if __name__ == "__main__":
    run_module(work, settings={"type": "dict"})
