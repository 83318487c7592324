"""The place of the weights. Deployments always name /var/lib/gb10/models, which is a link to spark_model_store.

So a move changes no deployment, and a rollback follows it. A mark in the store tells it from an empty mount point.
"""

import contextlib
import json
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from ..base.errors import NodeError
from ..base.observe_host import disk
from ..base.process import attempt
from ..base.store import files_under, read_json, remove, tree_size, written_size
from ..schema import paths
from ..schema.facts import StoredWeights, StoreFacts
from ..transfer import artifact

MARK = ".gb10-store"
_MOUNT_FOLDERS = ("/mnt", "/media")


def default() -> Path:
    return paths.ARTIFACTS["models"]


def chosen() -> str | None:
    """Return the store that a run has set up; None for the default place."""
    return (read_json(paths.STORE) or {}).get("path")


def absence() -> str:
    """Say why the store cannot be reached; empty if it can."""
    if not (place := chosen()):
        return ""
    try:
        os.stat(f"{place}/{MARK}")
    except FileNotFoundError:
        return f"The model store {place} is not there: it lacks the file {MARK}, so its disk is probably not mounted."
    except OSError as error:
        return f"The model store {place} cannot be read: {error.strerror}."
    return ""


MOUNT_IT = f"Mount it and run again. If it is a new and empty disk, create a file {MARK} in the store."


@contextlib.contextmanager
def mounted() -> Iterator[None]:
    """Do some work only if the store is there, and blame a failure on the store if it has gone since."""
    try:
        if absent := absence():
            raise NodeError(absent)
        yield
    except (NodeError, OSError):
        if absent := absence():
            raise NodeError(f"{absent} {MOUNT_IT}") from None
        raise


def folders(root: Path) -> list[Path]:
    """List the models in a store. One whose disk is gone has none."""
    try:
        return [folder for folder in sorted(root.glob("[!.]*/")) if artifact.is_ours(folder.resolve())]
    except OSError:
        return []


def places(wanted: str | None) -> list[Path]:
    """Return the present store, and the one that the weights are to move to."""
    return [default(), *([Path(wanted)] if wanted and wanted != chosen() else [])]


def target(wanted: str | None) -> Path:
    """Return a folder on the disk that the weights are to be on."""
    return Path(wanted) if wanted else default().parent if chosen() else default()


def _described(folder: Path) -> StoredWeights:
    states = [state for state in files_under(folder) if state.st_nlink > 1]
    here = Counter(state.st_ino for state in states)
    shared = {str(state.st_ino): [written_size(state), state.st_nlink, here[state.st_ino]] for state in states}
    found, pin = artifact.described(folder), read_json(folder / paths.PIN) or {}
    found["meta"] = found["meta"] or {key: pin[key] for key in ("name", "commit") if key in pin}
    return StoredWeights(**found, is_locked=artifact.is_locked(folder), shared=shared)


def contents(wanted: str | None) -> dict[str, StoredWeights]:
    """Describe each model that the store has, or will have once the weights have moved."""
    found: dict[str, StoredWeights] = {}
    for folder in (folder for root in places(wanted) for folder in folders(root)):
        if folder.name not in found or not found[folder.name]["intact"]:
            found[folder.name] = _described(folder)
    return found


def _unmounted(place: Path) -> str | None:
    """Return a mount point of /etc/fstab on the way to a folder, if nothing is mounted there."""

    def targets(*options: str) -> set[Path]:
        listed = attempt(["findmnt", "--list", "--json", "--output=TARGET", *options]).stdout
        return {Path(entry["target"]) for entry in json.loads(listed or "{}").get("filesystems", ())}

    missing = targets("--fstab") - targets("--types=noautofs")
    return next((str(point) for point in sorted(missing) if place.is_relative_to(point)), None)


def _unfit(wanted: str) -> str:
    """Say why a folder cannot become the store."""
    place = Path(os.path.realpath(wanted))
    nearest = place if os.path.exists(f"{place}/.") else place.parent  # asking also sets off an automount
    if point := _unmounted(place):
        return f"{point} is in /etc/fstab, and is not mounted. Mount it and run again."
    if not os.path.isdir(nearest):
        return f"{nearest} is not a folder. Mount its disk, or make it."
    if not os.access(nearest, os.W_OK):
        return f"root cannot write to {nearest}. Mount it for writing; export an NFS share with no_root_squash."
    if closed := [folder for folder in (nearest, *nearest.parents) if not folder.stat().st_mode & stat.S_IXOTH]:
        return f"the user {paths.USER} could not enter {closed[-1]}. Choose another place, or `chmod o+x` that folder."
    if os.path.ismount(default()):
        return f"a disk is mounted at {default()}, where the link to the store has to go. Mount it elsewhere."
    return ""


def observe(wanted: str | None) -> StoreFacts:
    record = read_json(paths.STORE) or {}
    place, is_new = record.get("path"), wanted != record.get("path")
    is_linked = default().is_symlink() and str(default().readlink()) == wanted
    fault = f"{absent} {MOUNT_IT}" if not is_new and (absent := absence()) else ""
    if wanted and is_new and (unfit := _unfit(wanted)):
        fault = f"spark_model_store is {wanted}, and {unfit}"
    goal = target(wanted)
    copied = is_new and disk(goal)["mount"] != disk(default())["mount"]
    lacking = [folder for folder in folders(default()) if not os.path.exists(goal / folder.name)] if copied else []
    in_mount_folder = any(goal.is_relative_to(folder) for folder in _MOUNT_FOLDERS)
    return StoreFacts(
        place=place or str(default()),
        moves=is_new or bool(record.get("old")) or bool(wanted and not is_linked),
        moving_bytes=sum(map(tree_size, lacking)),
        left_behind=absence() if is_new else "",
        fault=fault,
        is_doubtful=is_new and in_mount_folder and disk(goal)["mount"] == "/",
    )


def _refuse(folder: Path) -> None:
    raise NodeError(f"{folder} is being written, so it was not deleted. Try again when that run has ended.")


def delete(folder: Path) -> None:
    """Delete a model. Its receipt goes first and our lock last, so that half of it is still known as ours."""
    if folder.is_symlink():  # the owner has put it elsewhere
        return folder.unlink()
    with artifact.locked(folder, lambda: _refuse(folder)):
        remove(folder / paths.RECEIPT)
        for path in folder.iterdir():
            if path.name != paths.FOLDER_LOCK:
                remove(path)
    remove(folder)


def prune(names: Collection[str]) -> list[str]:
    """Delete those of the named models that the store has, and return their names."""
    with mounted():
        found = [folder for folder in folders(default()) if folder.name in names]
        for folder in found:
            delete(folder)
    return [folder.name for folder in found]


def leave(keep_models: bool) -> None:
    """Take our link to spark_model_store away, and unless they are to stay, the models in it."""
    if not (place := chosen()):
        return
    for folder in () if keep_models else folders(Path(place)):
        with contextlib.suppress(NodeError, FileNotFoundError):  # on a share, another node is deleting it
            delete(folder)
    if not folders(Path(place)):
        Path(place, MARK).unlink(missing_ok=True)
    if default().is_symlink():
        default().unlink()
