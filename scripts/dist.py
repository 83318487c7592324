"""Build the sdist, the wheel and the Galaxy tarball into dist/."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .commands import ROOT, command


@dataclass(frozen=True)
class Archives:
    sdist: Path
    wheel: Path
    galaxy: Path


def _run(*words: str) -> None:
    done = subprocess.run(command(*words), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{done.stdout}{done.stderr}`{' '.join(words)}` exited with {done.returncode}.")


def build(tree: Path, folder: Path) -> Archives:
    """Make the other two from the sdist, which takes only what pyproject.toml lists.

    In the tree itself, ansible-galaxy would pack all that galaxy.yml does not name, such as an owner's notes and keys.
    """
    with tempfile.TemporaryDirectory(prefix="gb10-dist-") as name:
        scratch = Path(name)
        _run("uv", "build", "--system-certs", "--python", sys.executable, "--out-dir", name, str(tree))
        [sdist], [wheel] = scratch.glob("*.tar.gz"), scratch.glob("*.whl")
        with tarfile.open(sdist) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
            archive.extractall(scratch / "source")
        [source] = (scratch / "source").iterdir()
        (source / "PKG-INFO").unlink()
        _run("ansible-galaxy", "collection", "build", "--output-path", str(scratch / "galaxy"), str(source))
        [galaxy] = (scratch / "galaxy").iterdir()
        folder.mkdir(parents=True, exist_ok=True)
        return Archives(*(Path(shutil.copy(built, folder)) for built in (sdist, wheel, galaxy)))


if __name__ == "__main__":
    for path in vars(build(ROOT, ROOT / "dist")).values():
        print(path.relative_to(ROOT))
