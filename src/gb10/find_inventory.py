"""Find the inventory to use when -i is not given."""

import os
import re
from pathlib import Path

from .errors import BadInput

VARIABLE = "GB10_INVENTORY"
FILE = "hosts.yml"
_GROUP = re.compile(r"^ *spark:", re.MULTILINE)
_SAMPLE = re.compile(r"^[^#\n]*ansible_host: *\S+\.example\b", re.MULTILINE)


def _is_spark_inventory(path: Path) -> bool:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return False
    return bool(_GROUP.search(text)) and not _SAMPLE.search(text)


def candidates() -> list[str]:
    """List hosts.yml in this folder and the subfolders that have one, without unedited samples."""
    folders = sorted(
        name for name in os.listdir() if not name.startswith(".") and _is_spark_inventory(Path(name, FILE))
    )
    return [FILE] * _is_spark_inventory(Path(FILE)) + folders


def inventory() -> str:
    """Return the inventory in $GB10_INVENTORY, or else the only one in the current folder."""
    if named := os.environ.get(VARIABLE):
        return named
    found = candidates()
    if len(found) > 1:
        raise BadInput(f"This folder has several inventories: {', '.join(found)}. Choose with -i or ${VARIABLE}.")
    if not found:
        raise BadInput(
            f"This folder has no inventory. Name one with -i or ${VARIABLE}, or write one: gb10 init HOST HOST"
        )
    return found[0]
