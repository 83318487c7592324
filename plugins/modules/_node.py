#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: _node
short_description: Call a function of gb10-node
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

# This is a JSONARGS module: Ansible puts the arguments into this text and sends it as it is. Packing and unpacking an
# ordinary module would take several times as long as most calls do. The code is the node's own gb10-node if that is the
# controller's, and otherwise comes with the call.
import base64
import contextlib
import hashlib
import importlib
import json
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

_ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
_INSTALLED = Path("/opt/gb10/bin/gb10-node")
_UNPACKED = Path("/run/gb10/code")


def _is_installed(sha256: str) -> bool:
    try:
        return hashlib.sha256(_INSTALLED.read_bytes()).hexdigest() == sha256
    except OSError:
        return False


def _unpacked(sha256: str, may_write: bool) -> Path:
    """Return the installed program as a folder if possible, since Python keeps no bytecode for an archive."""
    folder = _UNPACKED / sha256
    if may_write and not folder.exists():
        with contextlib.suppress(OSError):  # another call has been faster, or /run is full
            shutil.rmtree(_UNPACKED, ignore_errors=True)
            _UNPACKED.parent.mkdir(0o755, exist_ok=True)
            _UNPACKED.parent.chmod(0o755)
            _UNPACKED.mkdir(0o700, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=_UNPACKED) as draft:
                shutil.unpack_archive(_INSTALLED, Path(draft, "code"), "zip")
                Path(draft, "code").rename(folder)
    return folder if folder.exists() else _INSTALLED


def _in_memory(program: str) -> Path:
    descriptor = os.memfd_create("gb10-node")
    Path(f"/proc/self/fd/{descriptor}").write_bytes(base64.b64decode(program))
    return Path(f"/proc/self/fd/{descriptor}")


def _answer(given: dict[str, Any]) -> dict[str, Any]:
    check_mode, has_program = given["_ansible_check_mode"], _is_installed(given["sha256"])
    if not has_program and not given.get("program"):
        return {"needs_program": True}
    sys.path.insert(0, str(_unpacked(given["sha256"], not check_mode) if has_program else _in_memory(given["program"])))
    arguments = json.loads(base64.b64decode(given["arguments"]))
    result = importlib.import_module("gb10_node.calls").run(given["call"], arguments, check_mode)
    return {**result, "has_program": has_program}


if __name__ == "__main__":
    try:
        answer = json.dumps(_answer(json.loads(_ARGUMENTS)))
    except Exception as error:
        answer = json.dumps(
            {"failed": True, "msg": f"gb10-node has failed: {error!r}", "exception": traceback.format_exc()}
        )
    print(answer)
