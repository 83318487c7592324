"""The cluster's secrets on a node: readable by root and the service's user only.

A key's lineage is the digest of each value that it has had, oldest first. It shows without a clock which of two nodes
has missed a change.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from ..schema import paths
from ..schema.json_values import Json, digest
from ..schema.slots import Slot
from . import models
from .errors import NodeError
from .store import read_json, read_text, remove, render, spare_of, write_bytes

_FILES = {"api_key": paths.API_KEY, "engine_key": paths.ENGINE_KEY, "ray_token": paths.RAY_TOKEN}
NAMED = "keys/"  # the prefix of the name of each key from spark_api_keys


class Held(TypedDict):
    """One key on one node. `value` is empty if the node lacks the key, and `lineage` if none is recorded."""

    value: str
    lineage: list[str]
    written: float


def read() -> Json:
    """Return the secrets that this node has; a missing one is empty."""
    return {name: (read_text(path) or "").strip() for name, path in _FILES.items()}


def env(slot: Slot) -> dict[str, str]:
    """Return the owner's variables of a slot's deployment."""
    return dict((read_json(slot.own(paths.SECRET_ENV)) or {}).get("env", {}))


def _place(name: str) -> Path:
    return _FILES.get(name) or paths.NAMED_KEYS / f"{name.removeprefix(NAMED)}.key"


def named() -> dict[str, str]:
    """Return the keys of spark_api_keys by their names. Only root can read them."""
    return {path.stem: (read_text(path) or "").strip() for path in sorted(paths.NAMED_KEYS.glob("*.key"))}


def keys() -> dict[str, str]:
    """Return the cluster's own keys and the named ones."""
    return read() | {NAMED + name: value for name, value in named().items()}


def held() -> dict[str, Held]:
    """Return each key of this node with its lineage and the time when it was written."""
    record = read_json(paths.KEY_LINEAGE) or {}
    return {
        name: Held(
            value=value,
            lineage=[str(entry) for entry in record[name]] if isinstance(record.get(name), list) else [],
            written=_place(name).stat().st_mtime if value else 0,
        )
        for name, value in keys().items()
    }


def _request(name: str) -> Path:
    return _place(name).with_suffix(".rotate")


def unchanged_keys_id(wanted: Mapping[str, str | None]) -> str | None:
    """Return an id of all keys and their lineage, or None if a run has to change any of them on this node.

    `wanted` maps the name of each key in the inventory to its value, if the inventory gives one.
    """
    found = held()
    is_whole = all(key["value"] and key["lineage"][-1:] == [digest(key["value"])] for key in found.values())
    if not is_whole or found.keys() != {*_FILES, *wanted} or to_rotate():
        return None
    if any(value and value != found[name]["value"] for name, value in wanted.items()):
        return None
    return digest({name: [key["value"], key["lineage"]] for name, key in found.items()})


def to_rotate() -> list[str]:
    """Return the names of the keys that the owner wants rotated. An empty file such as api-key.rotate asks for it."""
    return [name for name in keys() if _request(name).exists()]


def use_env(slot: Slot, variables: dict[str, str]) -> None:
    """Store the owner's variables for a slot, if they have changed."""
    if read_text(slot.own(paths.SECRET_ENV)) != render({"env": variables}):
        write_bytes(slot.own(paths.SECRET_ENV), render({"env": variables}).encode(), 0o640, paths.USER)


def values() -> list[str]:
    """Return the values of all keys and of the owner's variables, so that output can be redacted."""
    return [*keys().values(), *models.from_all(lambda slot: env(slot).values())]


def write(wanted: Json, check_mode: bool) -> list[Path]:
    """Store the keys, and return the files that differed.

    The lineage is written first, so that a power cut leaves no key that is missing from the lineage.
    """
    if wanted.get("refusal"):
        raise NodeError(wanted["refusal"])
    names = [*_FILES, *(name for name in wanted if name.startswith(NAMED))]
    contents = {paths.KEY_LINEAGE: render(wanted["lineage"])} | {_place(name): wanted[name] for name in names}
    differing = {path: text for path, text in contents.items() if read_text(path) != text}
    revoked = [path for path in paths.NAMED_KEYS.glob("*.key") if path not in contents]
    if not check_mode:
        for path, text in differing.items():
            if path.parent == paths.NAMED_KEYS:
                path.parent.mkdir(0o700, exist_ok=True)
                write_bytes(path, text.encode(), 0o600)
            else:
                write_bytes(path, text.encode(), 0o640, paths.USER)
        for path in (*revoked, *map(spare_of, revoked), *map(_request, names)):
            remove(path)
    return [*differing, *revoked]
