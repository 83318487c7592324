"""Read the facts about a node that the plan needs."""

import json

from ..base import credentials
from ..diagnostics import observe
from ..gateway import gateway_setup
from ..schema.json_values import Json


def facts(
    _: bool, request: Json, downloads: str, owners_env: str, keys: str, is_head: bool, waiting: Json | None = None
) -> Json:
    envs = json.loads(owners_env)
    try:
        found = observe.observe(request, json.loads(downloads), is_head, waiting, envs)
    except observe.Postponed as pause:
        return {"finished": False, "progress": str(pause), "next": {"waiting": pause.waiting}}
    if gateway_setup.are_keys_decided():
        found["setup"]["keys_id"] = credentials.unchanged_keys_id(json.loads(keys))
    return {"facts": found}
