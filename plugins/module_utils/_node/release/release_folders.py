"""The folders of installed releases, and the links `current` and `previous` that lead to them."""

import os
from pathlib import Path

from ..base import models
from ..base.errors import NodeError
from ..base.store import link, remove
from ..schema import paths
from ..schema.deployments import Toolchain
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..transfer import artifact


def replacement(folder: Path) -> Path:
    """Return the folder to build a release in. If that release is in use, the build waits there for the next switch."""
    return folder.with_name(f".{folder.name}.new")


def staged(release_id: str) -> Path:
    """Return the folder that the next switch would run."""
    folder = paths.RELEASES / release_id
    return replacement(folder) if artifact.receipt(replacement(folder)) else folder


def require_receipt(folder: Path) -> Json:
    receipt = artifact.receipt(folder)
    if not receipt:
        raise NodeError(f"The release {folder} is not installed. Run the vllm_env role first.")
    return receipt


def built_with(release_id: str) -> Toolchain:
    """Return the Python and nvcc versions that a release was built with."""
    folder, found = paths.RELEASES / release_id, Toolchain()
    for packages_folder in folder.glob("venv/lib/python3.*/site-packages"):
        found["python"] = packages_folder.parent.name.removeprefix("python")
    used = (artifact.receipt(folder) or {}).get("nccl")
    if used and (build := artifact.receipt(paths.ARTIFACTS["nccl"] / used["id"])):
        found["nvcc"] = build["meta"].get("nvcc")
    return found


def adopt_replacement(folder: Path) -> None:
    """Move a finished build into place. Nothing may be running from `folder`."""
    if artifact.receipt(replacement(folder)):
        (folder / paths.RECEIPT).unlink(missing_ok=True)
        remove(folder)
        os.rename(replacement(folder), folder)


def linked(slot: Slot, name: str) -> str | None:
    """Return the release that `current` or `previous` points at."""
    path = slot.own(paths.RELEASES / name)
    return path.readlink().name if path.is_symlink() else None


def linked_in_any_slot(name: str) -> set[str | None]:
    """Return the releases that the link `name` (`current` or `previous`) points at, across all slots."""
    return {linked(slot, name) for slot in models.slots_in_use()}


def point(slot: Slot, name: str, release_id: str) -> None:
    """Point a slot's `current` or `previous` link at a release."""
    if linked(slot, name) != release_id:
        link(slot.own(paths.RELEASES / name), release_id)
    if not (short := slot.own(paths.OPT / name)).is_symlink():
        link(short, f"releases/{short.name}")
