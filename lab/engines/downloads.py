"""Fetch wheels for the nodes' Python with the host's pip, and so with its index settings."""

import sys
from collections.abc import Sequence
from pathlib import Path

from .store import cached, run

NODE_PYTHON = "3.13"
TOOLS = Path(__file__).parents[2] / "roles/node_base/files/tools.txt"


def download(folder: Path, *arguments: str | Path) -> None:
    """Put exactly the named wheels into `folder`."""
    options = ["--no-deps", "--only-binary=:all:", f"--python-version={NODE_PYTHON}", "--progress-bar=off"]
    run(sys.executable, "-m", "pip", "download", *options, "--dest", folder, *arguments)


def pinned_wheels(cache: Path, name: str, pins: Sequence[str]) -> Path:
    """Return a folder with one wheel for each pin."""
    return cached(cache, name, [NODE_PYTHON, *pins], lambda folder: download(folder, *pins))


def tool_wheels(cache: Path) -> Path:
    """Return a folder with the wheels of the collection's own tools environment."""
    return cached(cache, "tools", [NODE_PYTHON, TOOLS], lambda folder: download(folder, "--requirement", TOOLS))
