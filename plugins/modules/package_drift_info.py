from __future__ import annotations

DOCUMENTATION = """
module: package_drift_info
short_description: Compare a Python environment with its lock, its records and a peer
version_added: 0.1.0
description:
  - Lists an environment's packages and how they differ from a lock or from another node's.
  - Reads metadata only. It runs none of the environment's code and changes nothing.
  - A difference does not fail the task; test RV(ok).
author: The gb10.cluster contributors
options:
  venv:
    description:
      - Any virtual environment on the node.
      - By default the current release, with its own lock, and with the files touched since its installation checked.
    type: path
  lock:
    description: A lock, or the output of C(pip freeze), as a file on the node.
    type: path
  files:
    description: Hash every installed file and compare it with its package's C(RECORD).
    type: bool
    default: false
  peer_packages:
    description: Another node's RV(packages) to compare with.
    type: dict
attributes:
  check_mode:
    description: Gives the same result in check mode.
    support: full
"""

EXAMPLES = """
- name: Check the current release, with every file
  gb10.cluster.package_drift_info:
    files: true
  register: release
  failed_when: release is failed or not release.ok

- name: Read an environment that was made by hand
  gb10.cluster.package_drift_info:
    venv: /home/me/vllm
    lock: /home/me/freeze.txt
  register: mine

- name: Compare it with the first node's
  gb10.cluster.package_drift_info:
    venv: /home/me/vllm
    peer_packages: "{{ hostvars[ansible_play_hosts[0]].mine.packages }}"
"""

RETURN = """
ok:
  description: Whether there is no difference.
  returned: success
  type: bool
python:
  description: The version of Python that the environment was made with.
  returned: success
  type: str
  sample: 3.12.3
packages:
  description: Each package's version, by its canonical name.
  returned: success
  type: dict
  sample: {torch: 2.9.0+cu130}
differences:
  description: What differs.
  returned: success
  type: list
  elements: dict
  contains:
    kind:
      description:
        - V(changed), V(missing), V(extra), V(duplicate), V(editable) or V(unreadable) for a package.
        - V(edited), V(deleted), V(reverted) or V(unreadable) for its files.
      type: str
    package:
      description: The canonical name.
      type: str
    message:
      description: The difference in one sentence.
      type: str
    found:
      description: The installed version.
      returned: for a changed, missing or extra package
      type: str
    expected:
      description: The lock's or the peer's version.
      returned: for a changed, missing or extra package
      type: str
    files:
      description: The first 20 files, relative to the environment.
      returned: for files
      type: list
      elements: str
    count:
      description: How many files there are in all.
      returned: for files
      type: int
"""

from pathlib import Path

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.base.errors import NodeError
from ..module_utils._node.base.lockfile import canonical
from ..module_utils._node.base.store import decode
from ..module_utils._node.drift import package_drift
from ..module_utils._node.release import release_drift
from ..module_utils._node.schema import paths
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.transfer import artifact

ARGUMENTS: dict[str, Json] = {
    "venv": {"type": "path"},
    "lock": {"type": "path"},
    "files": {"type": "bool", "default": False},
    "peer_packages": {"type": "dict"},
}


def _lock(path: str) -> str:
    try:
        return decode(Path(path).read_bytes())
    except OSError as error:
        raise NodeError(f"The lock {path} cannot be read: {error.strerror}. Name a file on the node.") from None


def work(given: Json, check_mode: bool) -> Json:
    venv = Path(given["venv"] or paths.RELEASES / "current/venv").resolve()
    lock = _lock(given["lock"]) if given["lock"] else None
    if venv.name == "venv" and artifact.receipt(venv.parent):
        result = release_drift.compare(venv.parent, given["files"], lock)
    elif given["venv"]:
        result = package_drift.inspect(venv, lock, given["files"])
    else:
        raise NodeError("This node has no current release. Run site.yml, or name an environment with the option venv.")
    if given["peer_packages"] is not None:
        peer = {canonical(name): str(version) for name, version in given["peer_packages"].items()}
        result["differences"] += package_drift.compare(result["packages"], peer, "the peer")
    return {**result, "ok": not result["differences"]}


if __name__ == "__main__":
    run_module(work, **ARGUMENTS)
