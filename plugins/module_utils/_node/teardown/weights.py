"""Delete or keep the weights, and the other files in their stores, when gb10.cluster is taken off a node."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from ..base.store import tree_size
from ..model import kept_folders, model_folder, weight_store
from ..model.weight_store import MARK
from ..schema.json_values import Json


def _distinct(places: Iterable[Path]) -> list[Path]:
    """Return the folders that exist, each by the first path that leads to it."""
    found: dict[Path, Path] = {}
    for place in filter(os.path.isdir, places):
        found.setdefault(place.resolve(), place)
    return list(found.values())


def _stores(wanted: str | None) -> list[Path]:
    """List the places that may hold our weights. After a first uninstall, only the inventory knows the `wanted` one."""
    named = [Path(wanted)] if wanted and os.path.exists(f"{wanted}/{MARK}") else []
    return _distinct([Path(weight_store.chosen() or weight_store.default()), *named, *weight_store.earlier_places()])


def _clear(store: Path, keep_models: bool) -> bool:
    """Remove our links from a store, and the models unless `keep_models`. Return whether any model was deleted."""
    going = [] if keep_models else list(filter(model_folder.is_ours, weight_store.folders(store)))
    for folder in going:
        with contextlib.suppress(FileNotFoundError):  # on a share, another node has been faster
            model_folder.delete(folder, lambda: None)
    kept_folders.unlink_from(store)
    if not weight_store.folders(store):
        (store / MARK).unlink(missing_ok=True)
    return bool(going)


def _restore_default(wanted: str | None) -> None:
    """Remove our link at the default store's path, and give the owner's folder its original name back."""
    default = weight_store.default()
    if weight_store.is_our_link(wanted):
        default.unlink()
    kept_folders.remove_empty()
    if not default.is_symlink():
        with contextlib.suppress(OSError):
            default.rmdir()
    if not os.path.lexists(default) and (kept := kept_folders.present()):
        kept[0].rename(default)
    kept_folders.reveal()


def leave(wanted: str | None, keep_models: bool, others_stay: bool, check_mode: bool) -> Json:
    """Clean up the stores, and describe what stays. If other nodes stay, a store that they may share is not touched."""
    default, chosen, changed = weight_store.default(), weight_store.chosen(), False
    named = set() if keep_models or others_stay else {chosen, wanted}
    away = [place for place in named if place and weight_store.is_missing_or_unmounted(Path(place))]
    stores = _stores(wanted)
    for store in stores:
        if check_mode:
            changed |= not keep_models and any(map(model_folder.is_ours, weight_store.folders(store)))
        elif store.parent == default.parent or not others_stay:
            changed |= _clear(store, keep_models)
    if not check_mode:
        _restore_default(wanted)
    stores = _distinct([*stores, default, *kept_folders.present()])
    models = {str(store): weight_store.folders(store) for store in stores}
    return {
        "changed": changed,
        "weights": {store: sum(map(tree_size, folders)) for store, folders in models.items() if folders},
        "stores_away": sorted(away),
        "left": [str(path) for store in stores for path in weight_store.other_files(store)],
    }
