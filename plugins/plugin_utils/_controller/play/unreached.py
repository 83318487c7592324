"""Note the nodes that a play could not use, so that it waits for a dead node once, and tries a password once."""

from pathlib import Path
from typing import Any

from ansible import constants

from ....module_utils._node.base.store import read_json, write_json
from ....module_utils._node.schema.json_values import Json, digest


def _file(host: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, f"gb10-unreached-{digest(str(host))}")


def note(task: Any, host: str, result: Json) -> None:
    write_json(_file(host), {"play": task.get_play()._uuid, "result": result}, 0o600)


def result(task: Any, host: str) -> Json | None:
    """Return how the host has failed in this task's play."""
    found = read_json(_file(host))
    return found["result"] if found and found["play"] == task.get_play()._uuid else None


def was_noted(host: str) -> bool:
    """Tell whether any play of this run has noted the host."""
    return _file(host).exists()


def note_silent(host: str) -> None:
    """Note that a peer cannot reach the host."""
    _file(host).with_suffix(".silent").touch()


def is_silent(host: str) -> bool:
    return _file(host).with_suffix(".silent").exists()
