"""Compare an installed release with its receipt and a lock."""

from pathlib import Path

from ..base.errors import NodeError
from ..base.store import decode, sound
from ..drift import package_drift
from ..schema import paths
from ..schema.json_values import Json
from ..transfer import artifact
from .container import image_drift


def compare(folder: Path, files: bool, lock: str | None = None) -> Json:
    """Compare a release with its receipt and, by default, its own lock."""
    receipt = artifact.receipt(folder)
    if not receipt:
        raise NodeError(f"{folder} is not an installed release. Run site.yml.")
    if "image" in receipt:
        return image_drift.compare(folder, receipt["image"], files, lock)
    since_ns = artifact.sealed_at(folder)
    if lock is None:
        lock = decode(sound(folder / paths.PACKAGE_LOCK).read_bytes())
    found = package_drift.inspect(folder / "venv", lock, True, since_ns, receipt["replaced"])
    if files:  # keep the first pass's results too: it is stricter about files changed after the release was sealed
        everything = package_drift.inspect(folder / "venv", lock, True, None, receipt["replaced"])
        merged = {(each["package"], each["kind"]): each for each in found["differences"] + everything["differences"]}
        found |= {"differences": [merged[key] for key in sorted(merged)], "ok": not merged}
    return found
