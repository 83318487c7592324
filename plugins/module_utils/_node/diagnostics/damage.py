"""Find a node's damaged files, and repair those that the node can repair by itself."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ..base import models, store, stored_files
from ..base.folder_names import is_generated
from ..base.process import attempt
from ..model import model_folder, weight_store
from ..schema import paths
from ..schema.facts import Damage
from ..schema.slots import Slot
from ..transfer import artifact


def _is_owners_copy(folder: Path) -> bool:
    """Tell whether a folder has a receipt or a pin only because the owner has copied one of ours."""
    if folder.parent == weight_store.default():
        return not model_folder.has_our_name(folder)
    return folder.parent in (paths.RELEASES, *paths.ARTIFACTS.values()) and not is_generated(folder.name)


def _damaged_stored_files() -> Iterator[Damage]:
    for path in stored_files.present():
        if (fault := store.fault(path)) and not _is_owners_copy(path.parent) and (row := stored_files.row_of(path)):
            mending = "spare" if store.sound(path) != path else "stand_in" if store.stand_in(path) else row.fate
            yield Damage(path=str(path), fault=fault, mending=mending)


def folders_in_use(slot: Slot) -> list[Path]:
    """List the folders that the deployment runs from, and the one that its release was installed from."""
    if not (document := store.read_json(slot.own(paths.DEPLOYMENT))):
        return []
    release = artifact.receipt(paths.RELEASES / document["release"]) or {}
    names = {
        "packages": release.get("packages"),
        "nccl": (release.get("nccl") or {}).get("id"),
        "images": release.get("image", {}).get("folder"),
    }
    return [Path(document["model"]["path"]), *(paths.ARTIFACTS[kind] / name for kind, name in names.items() if name)]


def find(hashing: bool = False) -> list[Damage]:
    """List what is damaged. Only with `hashing` are weights, wheels and libraries read."""
    found = {each["path"]: each for each in _damaged_stored_files()}
    if absent := weight_store.absence():
        found[absent] = Damage(path=str(weight_store.chosen()), fault=absent, mending="mount")
    for folder in dict.fromkeys(models.from_all(folders_in_use)):
        faults = artifact.faults(folder, artifact.receipt(folder) or {"files": {}})
        if hashing and folder.parent != paths.ARTIFACTS["images"]:  # the release's own check hashes its image
            faults = dict.fromkeys(artifact.verify(folder), "it does not match its checksum") | faults
        for name, fault in faults.items():
            found.setdefault(str(folder / name), Damage(path=str(folder / name), fault=fault, mending="staged"))
    return list(found.values())


def describe(damage: Damage) -> str:
    return damage["fault"] if damage["mending"] == "mount" else f"{damage['path']} is damaged: {damage['fault']}."


def remedy(damage: Damage) -> str:
    if damage["mending"] == "mount":
        return weight_store.MOUNT_ADVICE
    if damage["mending"] == "lost":
        return "It has no sound copy. Mend it by hand, or move it away and do without your earlier network files."
    return "site.yml mends it."


def _mend(path: Path, damage: Damage) -> bool:
    """Restore a file's content if it is known. Otherwise remove what would block the step that rewrites it."""
    document = store.stand_in(path) if damage["mending"] == "stand_in" else None
    try:
        if damage["mending"] == "dropped" or (path.is_dir() and damage["mending"] != "lost"):
            store.remove(path)
        if damage["mending"] == "spare":
            store.copy(store.spare_of(path), path)
        elif document is not None and (row := stored_files.row_of(path)):
            store.write_json(path, document, row.mode, paths.USER)
    except OSError:  # a full disk must not keep a run from stopping the model
        return False
    return damage["mending"] in ("spare", "stand_in", "dropped")


def mend() -> tuple[list[Damage], list[Damage]]:
    """Repair what needs neither a peer nor the plan, and restart nothing. Return the repaired and the remaining."""
    found = list(_damaged_stored_files())
    mended = [each for each in found if _mend(Path(each["path"]), each)]
    if any(paths.UNITS in Path(each["path"]).parents for each in mended):
        attempt(["systemctl", "daemon-reload"])
    return mended, [each for each in found if each not in mended]


def refresh_spare_copies() -> None:
    """Update the spare copy of each intact file, whoever wrote it, and delete the copies of files that are gone."""
    files = stored_files.present()
    for path in files:
        store.keep_spare(path)
    with contextlib.suppress(FileNotFoundError):
        for spare in set(paths.SPARES.iterdir()) - set(map(store.spare_of, files)):
            store.remove(spare)
