from __future__ import annotations

DOCUMENTATION = """
module: _credentials
short_description: Read or write the cluster's secrets
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json
import secrets

from ..module_utils._node import credentials, deployment
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["wanted"]:
        return {"changed": credentials.write(json.loads(given["wanted"]), check_mode)}
    fresh = {name: secrets.token_hex(32) for name in ("engine_key", "ray_token")}
    fresh["api_key"] = f"gb10-{secrets.token_hex(24)}"
    return {
        "present": credentials.read(),
        "fresh": fresh,
        "rotate": credentials.to_rotate(),
        "running": deployment.running(),
    }


if __name__ == "__main__":
    run_module(work, wanted={"no_log": True})
