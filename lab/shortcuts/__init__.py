"""What saves processor time in the lab; docs/development/lab.md says what each shortcut costs in realism."""

from __future__ import annotations

import os
from pathlib import Path

HERE = Path(__file__).parent
OFF = "GB10_LAB_NO_SHORTCUTS"
_UNIT = """\
[Unit]
Description=The lab's warm Python for Ansible modules
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/python3 /etc/python3.13/warm_python.py
Restart=always
KillMode=process
"""


def node_files() -> dict[str, tuple[int, str]]:
    files = {
        "etc/python3.13/sitecustomize.py": (HERE / "bytecode.py").read_text(),
        "usr/lib/python3/dist-packages/usercustomize.py": (HERE / "hand_over.py").read_text(),
        "etc/python3.13/warm_python.py": (HERE / "warm_python.py").read_text(),
        "usr/lib/systemd/system/lab-python.service": _UNIT,
        "etc/systemd/system/ssh.service.d/lab.conf": "[Unit]\nWants=lab-python.service\n",
        "etc/ssh/sshd_config.d/shortcuts.conf": "Compression no\n",
    }
    return {} if os.environ.get(OFF) else {name: (0o644, text) for name, text in files.items()}


def shared_bytecode(image: Path) -> Path:
    """Return the folder in which an image's nodes keep bytecode. All of their users may write there, and no others."""
    private = image.parent / "bytecode"
    private.mkdir(0o700, exist_ok=True)
    (private / "shared").mkdir(exist_ok=True)
    (private / "shared").chmod(0o777)
    return private / "shared"


def controller_environment() -> dict[str, str]:
    return {} if os.environ.get(OFF) else {"ANSIBLE_CALLBACK_PLUGINS": str(HERE / "callbacks")}
