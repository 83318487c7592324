"""The store job: bring the weights to another place. Nothing is deleted until every node has them there."""

import contextlib
import tempfile
import time
from pathlib import Path

from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.store import flush, link, read_json, remove, tree_size, write_json
from ..schema import paths
from ..schema.job_specs import Folder, StoreJob
from ..schema.json_values import Json
from ..transfer import artifact, caches
from ..transfer.filling import Filling, for_each
from . import weight_store
from .weight_store import MARK

_ASIDE = ".models-"  # the default place, before it takes its name or after it has given that up


def _is_same(store: Path, other: Path) -> bool:
    """Tell whether two paths lead to one folder. With a share that is mounted twice, only a trial shows it."""
    with tempfile.NamedTemporaryFile(dir=store, prefix=".gb10-trial-") as trial:
        return (other / Path(trial.name).name).exists()


def _earlier(store: Path) -> list[Path]:
    """List the other places in which we have kept weights."""
    default, noted = weight_store.default(), (read_json(paths.STORE) or {}).get("old", [])
    found = dict.fromkeys([default.resolve(), *map(Path, noted), *sorted(default.parent.glob(f"{_ASIDE}*"))])
    return [place for place in found if place.is_dir() and not _is_same(store, place)]


def _bring(job: Job[StoreJob], source: Path, target: Path) -> None:
    """Bring one model. What is unfinished or damaged comes as it is, for the model job to complete."""
    found = artifact.receipt(source)
    whole = found if found and artifact.intact(source, found) else None
    step = Folder(kind="models", id=source.name, digest=whole["digest"] if whole else None)
    filling = Filling(job, step, job.spec["caches"], target)

    def take(name: str, entry: Json) -> None:
        if not filling.take(source / name, name, entry):
            artifact.verify(source)
            raise NodeError(f"{source / name} does not match its checksum. Run again, which also mends it.")

    with filling.writing() as unfinished, job.filling(f"moving {source.name}", target, tree_size(source)):
        if unfinished and whole:
            for_each(filling.gather(whole["files"]), take)
            filling.seal(whole["files"], whole["meta"])
        elif unfinished:
            for path in filter(Path.is_file, source.rglob("*")):
                if path.name not in (paths.RECEIPT, paths.FOLDER_LOCK):
                    (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                    caches.place(path, target / path.relative_to(source))


def stage(job: Job[StoreJob]) -> None:
    default, wanted = weight_store.default(), job.spec["path"]
    store = Path(wanted) if wanted else default.with_name(f"{_ASIDE}new") if default.is_symlink() else default
    store.mkdir(exist_ok=True)
    earlier = _earlier(store)
    for source in (folder for place in earlier for folder in weight_store.folders(place)):
        with artifact.locked(source, lambda: job.step("waiting for an earlier download")):
            _bring(job, source, store / source.name)
    if wanted:
        (store / MARK).touch()
    flush(store)
    old = [str(store), *map(str, earlier)]  # with the new one, in case the inventory turns back after an interruption
    write_json(paths.STORE, {"path": weight_store.chosen(), "old": old})
    if wanted:
        if default.is_dir() and not default.is_symlink():
            default.rename(default.with_name(f"{_ASIDE}{time.time_ns()}"))
        link(default, wanted)
    elif store != default:
        default.unlink()
        store.rename(default)
    write_json(paths.STORE, {"path": wanted, "old": old})


def settle() -> None:
    """Delete the models that have been moved from their earlier places."""
    store = weight_store.default()
    with weight_store.mounted():
        for place in _earlier(store):
            for folder in weight_store.folders(place):
                if artifact.is_ours(store / folder.name):
                    weight_store.delete(folder)
            if not weight_store.folders(place):
                remove(place / MARK)
            if place.name.startswith(_ASIDE):
                with contextlib.suppress(OSError):  # the owner's own files stay in it
                    place.rmdir()
    if chosen := weight_store.chosen():
        write_json(paths.STORE, {"path": chosen, "old": []})
    else:
        remove(paths.STORE)
