"""Steps that run inside a container, under the image's own Python, from a copy of gb10-node."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import platform
import shutil
import site
import subprocess
import sys
from pathlib import Path

from ... import kernels
from ...base.errors import NodeError
from ...base.lockfile import canonical
from ...base.store import read_text
from ...schema.json_values import Json
from .. import fp8_fallback, post_install
from . import MARK

_NCCL = """
import ctypes, torch
path, = {line.split()[-1] for line in open("/proc/self/maps") if "/libnccl.so" in line}
number = ctypes.c_int()
ctypes.CDLL(path).ncclGetVersion(ctypes.byref(number))
print(f"{number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}")
"""


def _package(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def _vllm() -> Path:
    if not (found := _package("vllm")):
        raise NodeError(f"{sys.executable} does not find vLLM.")
    return found


def _site_folders() -> list[Path]:
    """Return the site-packages folders, and vLLM's own folder if it is an editable install."""
    found = [Path(entry).resolve() for entry in sys.path if entry.endswith("-packages") and os.path.isdir(entry)]
    return list(dict.fromkeys([*found, *([] if _vllm().resolve().parent in found else [_vllm()])]))


def _packages() -> dict[str, str]:
    found = [(each.metadata["Name"], each.version) for each in importlib.metadata.distributions()]
    return {canonical(name): version for name, version in reversed(found) if name}


def _program(name: str) -> str | None:
    return shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ.get('PATH', '')}")


def _kernels(target: Json) -> Json:
    home = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    return kernels.inspect(_site_folders(), target["capability"], target["driver_cuda"], platform.machine(), home)


def _make_world_accessible(path: Path) -> None:
    """Let every user enter the folders above a path. Some images keep their Python under /root."""
    for folder in {*path.parents, path, *path.resolve().parents, path.resolve()}:
        if folder.is_dir() and (mode := folder.stat().st_mode) & 0o005 != 0o005:
            folder.chmod(mode | 0o055)


def finish(request: Json) -> Json:
    """Apply the patches and the FP8 fallback to the image, and return the facts needed to start it."""
    report = _kernels(request["target"]) if request["fp8_fallback"] == "auto" else {}
    amended = post_install.apply(_vllm().parent, request, report)
    if amended["fp8_fallback"]:  # the units override the image's variable, so record its value
        amended["fp8_fallback"] |= {"inherited": os.environ.get(fp8_fallback.VARIABLE, "")}
    programs = {"python": sys.executable, "vllm": _program("vllm"), "ray": _package("ray") and _program("ray")}
    own = [Path.cwd(), Path(sys.base_prefix), *_site_folders(), *(Path(path) for path in programs.values() if path)]
    for path in (Path("/root"), *own):
        _make_world_accessible(path)
    nccl = subprocess.run([sys.executable, "-B", "-c", _NCCL], capture_output=True, text=True, errors="replace")
    in_home = site.getusersitepackages() in sys.path  # HOME will differ when serving
    return {
        "amended": amended,
        "programs": programs,
        "paths": sorted({str(path) for path in own}),
        "sites": [str(path) for path in _site_folders()],
        "python": platform.python_version(),
        "packages": _packages(),
        "nccl": None if nccl.returncode else nccl.stdout.strip().rpartition("\n")[2],
        "env": {"PYTHONUSERBASE": site.getuserbase()} if in_home else {},
        "accounts": {name: read_text(Path("/etc", name)) or "" for name in ("passwd", "group")},
    }


def check_kernels(request: Json) -> Json:
    report = _kernels(request)
    return {"problems": report["problems"], "warnings": report["warnings"], "libraries": len(report["libraries"])}


def list_packages(request: Json) -> Json:
    return {"packages": _packages()}


def main(step: str) -> None:
    steps = {each.__name__: each for each in (finish, check_kernels, list_packages)}
    try:
        found = steps[step](json.load(sys.stdin))
    except (NodeError, OSError) as error:
        found = {"error": f"In the image: {error}"}
    print(f"\n{MARK}{json.dumps(found)}")
