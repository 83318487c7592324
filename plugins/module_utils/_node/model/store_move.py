"""The store job: move the weights to another folder. Nothing is deleted until every node has them there."""

import os
import tempfile
from pathlib import Path

from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.store import flush, link, remove, tree_size, write_json
from ..schema import paths
from ..schema.job_specs import Folder, StoreJob
from ..schema.json_values import Json
from ..transfer import artifact, caches, download
from ..transfer.filling import for_each
from . import kept_folders, model_folder, weight_store
from .model_filling import ModelFilling, set_aside
from .weight_store import MARK


def _is_same_folder(store: Path, other: Path) -> bool:
    """Tell whether two paths lead to one folder. For a share that is mounted twice, only a test file shows it."""
    with tempfile.NamedTemporaryFile(dir=store, prefix=".gb10-trial-") as trial:
        return (other / Path(trial.name).name).exists()


def _earlier_stores(store: Path) -> list[Path]:
    """List the other places in which we have kept weights."""
    found = dict.fromkeys([weight_store.default().resolve(), *weight_store.earlier_places()])
    return [place for place in found if place.is_dir() and not _is_same_folder(store, place)]


def _copy_unfinished_model(filling: ModelFilling, source: Path) -> None:
    """Copy our files of an unfinished or damaged model, for the model job to complete."""
    recorded, ours = model_folder.record(source).files, model_folder.our_files(source)
    filling.claim({name: recorded[name] for name in ours})
    for name in (*ours, paths.PIN):
        origin, target = source / name, filling.folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        download.discard(target)
        for path in filter(Path.is_file, (download.note_of(origin), origin)):
            caches.place(path, target.with_name(path.name))


def _copy_model(job: Job[StoreJob], source: Path, target: Path) -> None:
    """Copy our files of one model to the new store."""
    found = artifact.receipt(source)
    whole = found if found and artifact.intact(source, found) else None
    step = Folder(kind="models", id=source.name, digest=whole["digest"] if whole else None)
    filling = ModelFilling(job, step, job.spec["caches"], target)

    def take(name: str, entry: Json) -> None:
        if not filling.take((source / name).resolve(), name, entry):
            artifact.verify(source)
            raise NodeError(f"{source / name} does not match its checksum. Run again, which also mends it.")

    with filling.writing() as unfinished, job.filling(f"moving {source.name}", target, tree_size(source)):
        if unfinished and whole:
            for_each(filling.gather(whole["files"]), take)
            filling.seal(whole["files"], whole["meta"])
        elif unfinished:
            _copy_unfinished_model(filling, source)


def stage(job: Job[StoreJob]) -> None:
    default, wanted = weight_store.default(), job.spec["path"]
    is_linked = weight_store.is_our_link(wanted)
    kept_folders.reveal()
    store = Path(wanted) if wanted else kept_folders.first() if is_linked else default
    store.mkdir(exist_ok=True)
    earlier = _earlier_stores(store)
    for source in (folder for place in earlier for folder in weight_store.folders(place)):
        target = store / source.name
        if target.is_symlink() and target.resolve() == source.resolve() and not source.is_symlink():
            set_aside(target)  # the owner's link to the folder that is about to go
        if target.resolve() != source.resolve():
            with artifact.locked(source, lambda: job.step("waiting for an earlier download")):
                _copy_model(job, source, target)
    if wanted:
        (store / MARK).touch()
    flush(store)
    old = [str(store), *map(str, earlier)]  # include the new store, in case an interrupted move is reverted
    write_json(paths.STORE, {"path": weight_store.chosen(), "old": old})
    if wanted:
        if os.path.lexists(default) and not is_linked:
            kept_folders.unlink_from(default)
            default.rename(kept_folders.free_path())
        link(default, wanted)
    elif store != default:
        default.unlink()
        store.rename(default)
    kept_folders.link_into(default)
    write_json(paths.STORE, {"path": wanted, "old": old})


def settle() -> None:
    """Delete the old copies of the models that have been moved."""
    store = weight_store.default()
    with weight_store.mounted():
        for place in _earlier_stores(store):
            for folder in weight_store.folders(place):
                moved = store / folder.name
                is_moved = model_folder.has_our_name(moved) and moved.resolve() != folder.resolve()
                if is_moved and model_folder.is_ours(folder):
                    weight_store.delete(folder)
            kept_folders.unlink_from(place)
            if not weight_store.folders(place):
                remove(place / MARK)
    kept_folders.remove_empty()
    if chosen := weight_store.chosen():
        write_json(paths.STORE, {"path": chosen, "old": []})
    else:
        remove(paths.STORE)
