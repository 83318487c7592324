"""Build a folder once, under a name that follows from its inputs."""

import fcntl
import hashlib
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from .engine import EngineError


def read_tree(folder: Path) -> dict[str, bytes]:
    """Return the files under `folder` by relative name, without Python's byte code."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def cached(cache: Path, name: str, inputs: Iterable[str | Path], build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` fills. A path among the inputs stands for its content.

    The folder gets its final name only when it is complete, so an interrupted build is started again.
    """
    store = cache / "engines"
    folder = store / f"{name}-{_key(inputs)}"
    if folder.is_dir():
        return folder
    store.mkdir(parents=True, exist_ok=True)
    with (store / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            print(f"lab: preparing {name}", file=sys.stderr, flush=True)
            partial = store / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            run("chmod", "-R", "a+rX", partial)
            partial.rename(folder)
    return folder


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Run a build step and return its output, which is shown only if it fails."""
    argv = [str(word) for word in command]
    try:
        done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)
    except FileNotFoundError as error:
        raise EngineError(f"the lab needs {argv[0]}, which is not installed") from error
    if done.returncode:
        raise EngineError(f"{' '.join(argv)} exited with {done.returncode}:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


def _key(inputs: Iterable[str | Path]) -> str:
    digest = hashlib.sha256(platform.machine().encode())
    for item in inputs:
        if isinstance(item, str):
            digest.update(repr(item).encode())
        else:
            digest.update(repr(read_tree(item) if item.is_dir() else item.read_bytes()).encode())
    return digest.hexdigest()[:12]
