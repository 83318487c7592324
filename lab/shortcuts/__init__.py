"""Two caches that save processor time in the lab. Neither changes what runs.

Ansible packs each module anew in every run, and a node compiles it anew in every task. Benchmarks turn both off.
"""

from __future__ import annotations

import os
from pathlib import Path

HERE = Path(__file__).parent
OFF = "GB10_LAB_NO_SHORTCUTS"


def node_files() -> dict[str, tuple[int, str]]:
    text = (HERE / "sitecustomize.py").read_text()
    return {} if os.environ.get(OFF) else {"etc/python3.13/sitecustomize.py": (0o644, text)}


def controller_environment(folder: Path) -> dict[str, str]:
    variables = {"ANSIBLE_CALLBACK_PLUGINS": str(HERE / "callbacks"), "GB10_LAB_MODULES": str(folder / "modules")}
    return {} if os.environ.get(OFF) else variables
