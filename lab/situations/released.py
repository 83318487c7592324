"""The released versions of the collection, out of the git history."""

from __future__ import annotations

import subprocess
from pathlib import Path

from lab.owner import ROOT

FORMAT_1 = "85b39b7"
LAST_OF_0_1_0 = "7f58969"


def unpack(tree: Path, commit: str = FORMAT_1) -> dict[str, str]:
    """Put a version into a folder, and return the variables with which Ansible runs its playbooks."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "--extract", "--directory", tree], input=archive, check=True)
    return {"ANSIBLE_CONFIG": f"{tree}/ansible.cfg"}
