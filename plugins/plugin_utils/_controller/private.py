"""The parts of the inventory that may hold secrets. They never enter the plan, which can be printed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ...module_utils._node.store import Json
from .settings import Settings

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|APIKEY|SECRET|PASSWORD|PASSWD|PASS|CREDENTIALS?|HEADERS)($|_)", re.I)
_NOT_SECRET = re.compile(r"(_PATH|_FILE|_DIR|_SECONDS|_LIMIT)$", re.I)


def is_secret(name: str, value: str) -> bool:
    named = bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.search(name)
    return named or bool(re.search(r"://[^/\s]+@", value))


def downloads(settings: Settings) -> Json:
    """Where and as whom a node downloads."""
    env = settings.download_env
    token = settings.hf_token or env.get("HF_TOKEN") or settings.env.get("HF_TOKEN")
    return {
        "env": env,
        "hf_token": token,
        "index": settings.package_index,
        "extra_indexes": settings.package_extra_indexes,
        "nccl_repo": settings.nccl_repo,
        "nccl_archive": settings.nccl_archive,
        "secrets": [value for name, value in env.items() if is_secret(name, value)] + ([token] if token else []),
    }


def proxies(settings: Settings) -> Json:
    """What a node needs that downloads only Debian packages."""
    return {"env": {name: value for name, value in settings.download_env.items() if name.lower().endswith("_proxy")}}


def credentials(settings: Settings, found: Sequence[Mapping[str, Json]], departed: Sequence[str] = ()) -> Json:
    """The secrets that all nodes get. `found` has, head first, what each node has and what it would generate."""
    chosen: Json = {
        name: next((node["present"][name] for node in found if node["present"][name]), found[0]["fresh"][name])
        for name in ("api_key", "engine_key", "ray_token")
    }
    if departed:  # a Ray worker that has left would otherwise join again, and be given a rank
        chosen["ray_token"] = found[0]["fresh"]["ray_token"]
    env = {name: value for name, value in settings.env.items() if value is not None and is_secret(name, value)}
    return {**chosen, "api_key": settings.api_key or chosen["api_key"], "env": env}
