"""How the development scripts start programs: from the checkout, with the venv first on PATH."""

from __future__ import annotations

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAB = (sys.executable, "-m", "lab")


def command(*words: str, root: bool = False, **variables: str) -> list[str]:
    """Build a command line. The variables travel in it because sudo resets PATH and PYTHONPATH."""
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin"
    sudo = []
    if root and os.geteuid() != 0:
        sudo = ["sudo", "--preserve-env", "--set-home"]
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
    return [*sudo, "env", *(f"{name}={value}" for name, value in variables.items()), *words]
