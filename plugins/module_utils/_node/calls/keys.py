"""Read and write the cluster's keys."""

import json
import secrets

from ..base import credentials, models, remembered, restored
from ..base.store import hidden_diff
from ..engine import deployment
from ..schema.decisions import Decisions
from ..schema.json_values import Json


def read(_: bool) -> Json:
    fresh = {name: secrets.token_hex(32) for name in ("engine_key", "ray_token", "seed")}
    own = credentials.held()
    return {
        "held": own
        | {name: key for name, key in restored.read("keys").items() if not own.get(name, {"value": ""})["value"]},
        "cluster": sorted({*models.from_all(lambda slot: deployment.present(slot).document.get("cluster", []))}),
        "fresh": fresh | {"api_key": f"gb10-{secrets.token_hex(24)}"},
        "rotate": credentials.to_rotate(),
        "running": models.from_all(deployment.running),
    }


def write(check_mode: bool, keys: str, decisions: Decisions) -> Json:
    written = credentials.write(json.loads(keys), check_mode)
    if not check_mode:
        remembered.learn(decisions)
        restored.forget_keys()
    return {"changed": bool(written), "diff": list(map(hidden_diff, written))}
