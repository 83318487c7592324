from __future__ import annotations

DOCUMENTATION = """
module: _credentials
short_description: Read or write the cluster's secrets
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

import json
import secrets

from ..module_utils._node.base import credentials, models
from ..module_utils._node.base.entry import run_module
from ..module_utils._node.base.store import hidden_diff
from ..module_utils._node.engine import deployment
from ..module_utils._node.schema.json_values import Json


def work(given: Json, check_mode: bool) -> Json:
    if given["wanted"]:
        written = credentials.write(json.loads(given["wanted"]), check_mode)
        return {"changed": bool(written), "diff": list(map(hidden_diff, written))}
    fresh = {name: secrets.token_hex(32) for name in ("engine_key", "ray_token", "seed")}
    fresh["api_key"] = f"gb10-{secrets.token_hex(24)}"
    return {
        "held": credentials.held(),
        "cluster": sorted({*models.from_all(lambda slot: deployment.present(slot).document.get("cluster", []))}),
        "fresh": fresh,
        "rotate": credentials.to_rotate(),
        "running": models.from_all(deployment.running),
    }


if __name__ == "__main__":
    run_module(work, wanted={"no_log": True})
