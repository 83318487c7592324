"""Fetch wheels for the nodes' Python with the host's pip, and so with its index settings."""

import sys
from collections.abc import Sequence
from pathlib import Path

from .store import cached, run

NODE_PYTHON = "3.13"
TOOLS = Path(__file__).parents[2] / "roles/node_base/files/tools.txt"
_DOWNLOAD = (sys.executable, "-m", "pip", "download", "--only-binary=:all:")


def download(folder: Path, *arguments: str | Path, python: str = NODE_PYTHON) -> None:
    """Put exactly the named wheels into `folder`."""
    run(*_DOWNLOAD, f"--python-version={python}", "--no-deps", "--dest", folder, *arguments)


def pinned_wheels(cache: Path, name: str, pins: Sequence[str]) -> Path:
    """Return a folder with one wheel for each pin."""
    return cached(cache, name, [NODE_PYTHON, *pins], lambda folder: download(folder, *pins))


def tool_wheels(cache: Path) -> Path:
    """Return a folder with the wheels of the collection's own tools environment."""
    return cached(cache, "tools", [NODE_PYTHON, TOOLS], lambda folder: download(folder, "--requirement", TOOLS))


def wheels_with_dependencies(cache: Path, name: str, requirements: Sequence[str], constraints: Path) -> Path:
    """Return a folder with the wheels of these requirements and of all that they need."""

    def fill(folder: Path) -> None:
        run(*_DOWNLOAD, f"--python-version={NODE_PYTHON}", "--constraint", constraints, "--dest", folder, *requirements)

    return cached(cache, name, [NODE_PYTHON, constraints, *requirements], fill)
