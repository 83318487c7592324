"""Remove the releases that are neither current nor previous for any model, with their caches, wheels and images.

Locks stay, so that a version always means the same packages. So do NCCL builds, which are small and slow to make,
and the weights, which only `gb10 weights --prune` deletes. A renamed copy of a release is the owner's, and stays too.
"""

from collections.abc import Collection

from ..base.folder_names import is_generated
from ..base.store import remove
from ..schema import paths
from ..transfer import artifact
from . import release_folders
from .container import prune


def remove_unused(wanted: Collection[str] = ()) -> list[str]:
    kept = {*wanted, *release_folders.linked_in_any_slot("current"), *release_folders.linked_in_any_slot("previous")}
    receipts = {
        folder: found
        for folder in paths.RELEASES.glob("[!.]*/")
        if not folder.is_symlink()
        and (found := artifact.receipt(folder))
        and found.get("id", folder.name) == folder.name
    }
    needed = {found["packages"] for folder, found in receipts.items() if folder.name in kept}
    old = {folder: found for folder, found in receipts.items() if folder.name not in kept}
    for folder, found in old.items():
        if found["packages"] and found["packages"] not in needed:
            from . import packages  # every step imports this file, and few prune anything

            packages.keep_only_lock(paths.ARTIFACTS["packages"] / found["packages"])
        remove(paths.CACHE / folder.name)
        folder.rename(paths.RELEASES / f".{folder.name}.old")  # a half-deleted release must not look installed
    for folder in paths.RELEASES.glob(".*.old"):
        if is_generated(folder.name):
            remove(folder)
    staying = [folder for folder in receipts if folder.name in kept]
    staying += [release_folders.replacement(folder) for folder in staying]  # the next switch to that release adopts it
    prune.prune([found["image"] for found in map(artifact.receipt, staying) if found and "image" in found])
    return sorted(folder.name for folder in old)
