"""What `gb10 restore` has left on a node, until a run has used it: keys, locks, and the pins of models and images."""

from typing import Literal

from ..schema import paths
from ..schema.json_values import Json
from .store import read_json, remove, write_json

Kind = Literal["keys", "locks", "models", "images"]


def read(kind: Kind) -> Json:
    return dict((read_json(paths.RESTORED) or {}).get(kind, {}))


def write(kinds: Json) -> None:
    paths.STATE.mkdir(0o755, exist_ok=True)
    write_json(paths.RESTORED, kinds, 0o600)


def forget_keys() -> None:
    if read("keys"):
        write((read_json(paths.RESTORED) or {}) | {"keys": {}})


def forget() -> None:
    remove(paths.RESTORED)
