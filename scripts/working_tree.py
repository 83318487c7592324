"""A copy of the checkout as it is now, for the tests of the packages. It needs no .git."""

from __future__ import annotations

import shutil
from pathlib import Path

from .commands import ROOT


def copy(target: Path) -> Path:
    """Leave out what .gitignore does, whose patterns are all plain names."""
    ignored = [pattern.strip("/") for pattern in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, target, symlinks=True, ignore=shutil.ignore_patterns(".git", *ignored))
    return target
