"""The cluster's secrets on a node: readable by root and the service's user only."""

from __future__ import annotations

from pathlib import Path

from . import paths
from .errors import NodeError
from .store import Json, read_json, read_text, render, write_bytes

_FILES = {"api_key": paths.API_KEY, "engine_key": paths.ENGINE_KEY, "ray_token": paths.RAY_TOKEN}


def read() -> Json:
    """The secrets that this node has; a missing one is empty."""
    found: Json = {name: (read_text(path) or "").strip() for name, path in _FILES.items()}
    return {**found, "env": (read_json(paths.SECRET_ENV) or {}).get("env", {})}


def _request(name: str) -> Path:
    return _FILES[name].with_suffix(".rotate")


def to_rotate() -> list[str]:
    """The secrets for which the owner has asked for a new one, with an empty file such as api-key.rotate."""
    return [name for name in _FILES if _request(name).exists()]


def next_env() -> dict[str, str]:
    """The secret variables of the inventory. They belong to a deployment, so only a switch puts them to use."""
    return dict((read_json(paths.NEXT_SECRET_ENV) or {}).get("env", {}))


def use_env(env: dict[str, str]) -> None:
    if read_text(paths.SECRET_ENV) != render({"env": env}):
        write_bytes(paths.SECRET_ENV, render({"env": env}).encode(), 0o640, paths.USER)


def values() -> list[str]:
    found = read()
    return [*(found[name] for name in _FILES), *found["env"].values(), *next_env().values()]


def write(wanted: Json, check_mode: bool) -> bool:
    if wanted.get("refusal"):
        raise NodeError(wanted["refusal"])
    contents: dict[Path, str] = {path: wanted[name] for name, path in _FILES.items()}
    contents[paths.NEXT_SECRET_ENV] = render({"env": wanted["env"]})
    differing = {path: text for path, text in contents.items() if read_text(path) != text}
    if not check_mode:
        for path, text in differing.items():
            write_bytes(path, text.encode(), 0o640, paths.USER)
        for name in _FILES:
            _request(name).unlink(missing_ok=True)
    return bool(differing)
