"""What saves processor time in the lab; docs/development/lab.md says what each shortcut costs in realism."""

from __future__ import annotations

import os
from pathlib import Path

HERE = Path(__file__).parent
OFF = "GB10_LAB_NO_SHORTCUTS"
_FILES = {
    "etc/python3.13/sitecustomize.py": (HERE / "bytecode.py").read_text(),
    "etc/ssh/sshd_config.d/shortcuts.conf": "Compression no\n",
}
REMOVAL = f"cd / && rm -f {' '.join(_FILES)} && systemctl reload ssh"  # a script for a node that has them


def node_files() -> dict[str, tuple[int, str]]:
    return {} if os.environ.get(OFF) else {name: (0o644, text) for name, text in _FILES.items()}


def shared_bytecode(image: Path) -> Path:
    """Return the folder in which an image's nodes keep bytecode. All of their users may write there, and no others."""
    private = image.parent / "bytecode"
    private.mkdir(0o700, exist_ok=True)
    (private / "shared").mkdir(exist_ok=True)
    (private / "shared").chmod(0o777)
    return private / "shared"
