"""Read all that a backup holds of a node, or put a backup on it."""

from ..base import credentials, remembered, restored, run_lock
from ..base.errors import NodeError
from ..base.store import read_text
from ..engine import inventories
from ..gateway import usage
from ..model import weight_store
from ..model.model_source import Access
from ..release import packages
from ..schema import paths
from ..schema.decisions import Decisions
from ..schema.json_values import Json
from ..transfer import artifact
from . import decisions as memory
from .usage import read as read_usage


def recall(_: bool) -> Json:
    return {"recalled": memory.recalled(with_files=True)}


def read(check_mode: bool) -> Json:
    locks = {
        folder.name: read_text(folder / packages.RESOLVED) or read_text(folder / paths.PACKAGE_LOCK)
        for folder in paths.ARTIFACTS["packages"].glob("[!.]*/")
    }
    pins = [pin for _, pin in Access({}, False, stores=weight_store.places(None)).pins()]
    images = [each["meta"]["pin"] for each in artifact.folders_in(paths.ARTIFACTS["images"]).values() if each["meta"]]
    return read_usage(check_mode) | {
        "recalled": memory.recalled(with_files=True),
        "keys": {name: held for name, held in credentials.held().items() if held["value"]},
        "locks": restored.read("locks") | {name: text for name, text in locks.items() if text},
        "models": {name: part for pin in reversed(pins) for name, part in pin.get("parts", {}).items()},
        "images": restored.read("images") | {pin["id"]: pin for pin in images},
    }


def restore(
    _: bool, kinds: Json, decisions: Decisions | None, inventory: Json | None, counts: list[list[object]]
) -> Json:
    if holder := run_lock.holder():
        raise NodeError(f"Another run is changing this cluster: {holder['run']['who']}. Wait until it has ended.")
    restored.write(kinds)
    if counts:
        usage.merge(paths.USAGE, counts)
    if decisions:
        remembered.learn(decisions)
    if inventory:
        inventories.record(**inventory)
    return {"changed": True}
