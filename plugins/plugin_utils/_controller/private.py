"""The parts of the inventory that may hold secrets. They never enter the plan, which can be printed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ...module_utils._node.store import Json
from .settings import Settings

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|KEY|APIKEY|SECRET|PASSWORD|PASSWD|PASS|CREDENTIALS?|HEADERS)($|_)", re.I)
_NOT_SECRET = re.compile(r"(_PATH|_FILE|_DIR|_SECONDS|_LIMIT)$", re.I)
_ENGINE_KEY_IN_USE = (
    "The engine key cannot change while the model runs: the gateway sends one key to all replicas, and those that had "
    "not yet restarted would refuse every request. No secret was changed. Run stop.yml and then site.yml; or, if you "
    "asked for this with /etc/gb10/engine-key.rotate, delete that file to keep the key."
)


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
    fresh, rotated = found[0]["fresh"], {name for node in found for name in node.get("rotate", ())}
    if departed:  # a Ray worker that has left would otherwise join again, and be given a rank
        rotated.add("ray_token")
    chosen: Json = {
        name: next((node["present"][name] for node in found if node["present"][name] and name not in rotated), new)
        for name, new in fresh.items()
    }
    if chosen["engine_key"] == fresh["engine_key"] and any("vllm-serve" in node.get("running", ()) for node in found):
        return {"refusal": _ENGINE_KEY_IN_USE}
    env = {name: value for name, value in settings.env.items() if value is not None and is_secret(name, value)}
    return {**chosen, "api_key": settings.api_key or chosen["api_key"], "env": env}
