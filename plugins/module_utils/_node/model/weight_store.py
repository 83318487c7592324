"""Manage the store of weights. Deployments always name /var/lib/gb10/models, a link to spark_model_store.

So moving the store changes no deployment, and a rollback uses the new location. A marker file distinguishes the store
from an empty mount point.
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
from ..base.store import read_json, tree_size, written_size
from ..schema import paths
from ..schema.facts import StoredWeights, StoreFacts
from ..transfer import artifact
from . import kept_folders, model_folder

MARK = ".gb10-store"
_MOUNT_FOLDERS = ("/mnt", "/media")


def default() -> Path:
    return paths.ARTIFACTS["models"]


def chosen() -> str | None:
    """Return the store that a run has set up; None for the default place."""
    return (read_json(paths.STORE) or {}).get("path")


def absence() -> str:
    """Return why the store cannot be reached; empty if it can."""
    if not (place := chosen()):
        return ""
    try:
        os.stat(f"{place}/{MARK}")
    except FileNotFoundError:
        return f"The model store {place} is not there: it lacks the file {MARK}, so its disk is probably not mounted."
    except OSError as error:
        return f"The model store {place} cannot be read: {error.strerror}."
    return ""


MOUNT_ADVICE = f"Mount it and run again. If it is a new and empty disk, create a file {MARK} in the store."


@contextlib.contextmanager
def mounted() -> Iterator[None]:
    """Run the block only if the store is there. If the block fails and the store has gone, report that as the cause."""
    try:
        if absent := absence():
            raise NodeError(absent)
        yield
    except (NodeError, OSError):
        if absent := absence():
            raise NodeError(f"{absent} {MOUNT_ADVICE}") from None
        raise


def folders(root: Path) -> list[Path]:
    """List the models in a store, with those behind a link of the owner's. A store whose disk is gone has none."""
    try:
        return [folder for folder in sorted(root.glob("[!.]*/")) if model_folder.has_our_name(folder)]
    except OSError:
        return []


def other_files(root: Path) -> list[Path]:
    """List what a store holds that we did not write, beside our models and inside them."""
    found: list[Path] = []
    with contextlib.suppress(OSError):  # its disk is gone
        for path in sorted(root.iterdir()):
            if model_folder.is_ours(path):
                with contextlib.suppress(FileNotFoundError):  # on a share, another node is deleting it
                    found += model_folder.other_files(path)
            elif path.name not in (MARK, "lost+found") and not kept_folders.is_our_link(path):
                found.append(path)
    return found


def all_other_files() -> list[str]:
    """List the files that we did not write, in the store and in the renamed former default folders."""
    roots = (Path(chosen() or default()), *kept_folders.present())
    return [str(path) for root in roots for path in other_files(root)]


def _unfinished_move_paths() -> list[str]:
    """Return the folders of an unfinished move, the destination first."""
    return list((read_json(paths.STORE) or {}).get("old", []))


def earlier_places() -> list[Path]:
    """List the folders in which we have kept weights. The present store may be among them."""
    return [*map(Path, _unfinished_move_paths()), *kept_folders.present()]


def is_our_link(wanted: str | None) -> bool:
    """Tell whether the default place is a link that we made. The owner may have one of their own there."""
    return default().is_symlink() and (
        bool(chosen()) or str(default().readlink()) in (wanted, *_unfinished_move_paths()[:1])
    )


def places(wanted: str | None) -> list[Path]:
    """Return the present store, and the one that the weights are to move to."""
    return [default(), *([Path(wanted)] if wanted and wanted != chosen() else [])]


def target(wanted: str | None) -> Path:
    """Return a folder on the disk that the weights are to be on."""
    return Path(wanted) if wanted else default().parent if chosen() else default()


def _described(folder: Path) -> StoredWeights:
    ours = []
    for name in (*model_folder.our_files_by_date(folder), *model_folder.BOOKKEEPING):
        with contextlib.suppress(FileNotFoundError):
            ours.append((folder / name).lstat())
    states = [state for state in ours if state.st_nlink > 1]
    here = Counter(state.st_ino for state in states)
    shared = {str(state.st_ino): [written_size(state), state.st_nlink, here[state.st_ino]] for state in states}
    found, pin = artifact.described(folder), read_json(folder / paths.PIN) or {}
    found["meta"] = found["meta"] or {key: pin[key] for key in ("name", "commit") if key in pin}
    found["size"] = sum(map(written_size, ours))
    return StoredWeights(**found, is_locked=artifact.is_locked(folder), is_link=folder.is_symlink(), shared=shared)


def contents(wanted: str | None) -> dict[str, StoredWeights]:
    """Describe each model that the store has, or will have once the weights have moved."""
    found: dict[str, StoredWeights] = {}
    for folder in (folder for root in places(wanted) for folder in folders(root)):
        if folder.name not in found or not found[folder.name]["intact"]:
            found[folder.name] = _described(folder)
    return found


def _unmounted(place: Path) -> str | None:
    """Return a mount point from /etc/fstab that is at or above a folder and is not mounted."""

    def targets(*options: str) -> set[Path]:
        listed = attempt(["findmnt", "--list", "--json", "--output=TARGET", *options]).stdout
        return {Path(entry["target"]) for entry in json.loads(listed or "{}").get("filesystems", ())}

    missing = targets("--fstab") - targets("--types=noautofs")
    return next((str(point) for point in sorted(missing) if place.is_relative_to(point)), None)


def is_missing_or_unmounted(place: Path) -> bool:
    """Tell whether a store's folder is missing, or its disk is known not to be mounted."""
    return not os.path.isdir(place) or bool(_unmounted(place))


def _why_unusable(wanted: str) -> str:
    """Return why a folder cannot become the store; empty if it can."""
    place = Path(os.path.realpath(wanted))
    nearest = place if os.path.exists(f"{place}/.") else place.parent  # the check also triggers an automount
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
    fault = f"{absent} {MOUNT_ADVICE}" if not is_new and (absent := absence()) else ""
    if wanted and is_new and (unfit := _why_unusable(wanted)):
        fault = f"spark_model_store is {wanted}, and {unfit}"
    goal = target(wanted)
    copied = is_new and disk(goal)["mount"] != disk(default())["mount"]
    lacking = [folder for folder in folders(default()) if not os.path.exists(goal / folder.name)] if copied else []
    in_mount_folder = any(goal.is_relative_to(folder) for folder in _MOUNT_FOLDERS)
    is_renamed = wanted and not is_our_link(wanted) and other_files(default())
    return StoreFacts(
        place=place or str(default()),
        moves=is_new or bool(record.get("old") or kept_folders.hidden()) or bool(wanted and not is_linked),
        moving_bytes=sum(map(tree_size, lacking)),
        left_behind=absence() if is_new else "",
        fault=fault,
        is_doubtful=is_new and in_mount_folder and disk(goal)["mount"] == "/",
        other_files=all_other_files(),
        renamed_to=str(kept_folders.free_path()) if is_renamed else "",
    )


def delete(folder: Path) -> None:
    """Delete our files of a model, unless a job is writing them."""

    def refuse() -> None:
        raise NodeError(f"{folder} is being written, so it was not deleted. Try again when that run has ended.")

    model_folder.delete(folder, refuse)


def prune(names: Collection[str]) -> list[str]:
    """Delete those of the named models that the store has, and return their names."""
    with mounted():
        found = [folder for folder in folders(default()) if folder.name in names and model_folder.is_ours(folder)]
        for folder in found:
            delete(folder)
    return [folder.name for folder in found]
