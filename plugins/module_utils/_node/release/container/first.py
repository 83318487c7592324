"""The first program in each container. It gets there as source text, and takes the place of the entry point.

NVIDIA's images carry a newer libcuda than the node's, for CUDA forward compatibility. Their entry point tries it and,
if it works with the node's kernel driver, puts its folder first in LD_LIBRARY_PATH. That depends on the node and
changes with its driver, so it cannot be noted at staging.
"""

import json
import os
import subprocess
import sys

_TRIAL = """
import ctypes, sys
cuda, version = ctypes.CDLL(sys.argv[1]), ctypes.c_int()
if status := cuda.cuInit(0) or cuda.cuDriverGetVersion(ctypes.byref(version)):
    sys.exit(f"CUDA error {status}")
print(f"{version.value // 1000}.{version.value % 1000 // 10}")
"""


def forward_driver(env: dict[str, str]) -> dict[str, str]:
    """Try the image's libcuda. Returns its `folder` with its `cuda` version or an `error`; nothing if there is none."""
    root = env.get("_CUDA_COMPAT_PATH") or "/usr/local/cuda/compat"
    folder = next((each for each in (f"{root}/lib.real", root) if os.path.exists(f"{each}/libcuda.so.1")), None)
    if not folder:
        return {}
    command = [sys.executable, "-I", "-S", "-c", _TRIAL, f"{folder}/libcuda.so.1"]
    env = {name: value for name, value in _with(folder, env).items() if name != "CUDA_VISIBLE_DEVICES"}
    try:
        done = subprocess.run(command, env=env, input="", capture_output=True, text=True, errors="replace", timeout=60)
    except subprocess.TimeoutExpired:
        return {"folder": folder, "error": "no answer within 60 s"}
    if done.returncode:
        return {"folder": folder, "error": done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"}
    return {"folder": folder, "cuda": done.stdout.split()[-1]}


def _with(folder: str, env: dict[str, str]) -> dict[str, str]:
    return {**env, "LD_LIBRARY_PATH": ":".join(filter(None, (folder, env.get("LD_LIBRARY_PATH"))))}


def main() -> None:
    """Become the command on the first line of input, whose rest is that command's. With no command, print the trial."""
    argv, changes = json.loads(b"".join(iter(lambda: os.read(0, 1).strip(b"\n"), b"")))
    env = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
    driver = forward_driver(env)
    if argv:
        os.execve(argv[0], argv, _with(driver["folder"], env) if "cuda" in driver else env)
    print(json.dumps(driver))


if __name__ == "__main__":
    main()
