"""Real NCCL source, taken from Debian's archive through the host's apt mirror."""

import hashlib
from pathlib import Path

from .engine import EngineError
from .store import cached, run

VERSION = "2.29.7-1"
POOL_FILE = f"pool/contrib/n/nvidia-nccl/nvidia-nccl_{VERSION}.orig.tar.gz"
SHA256 = "e67239212c395bfdb398a7519491840d06fdf6b599c299f97c7ed0109777bba1"

# One collective instead of several hundred.
REAL_NCCL_MAKE_ARGS = {"ONLY_FUNCS": "AllReduce Sum f32 RING SIMPLE"}


def real_nccl_source(cache: Path) -> Path:
    """Return a tarball of NCCL's source, which has one top folder."""
    name = f"nccl-{VERSION}.tar.gz"
    return cached(cache, "nccl-source", [SHA256], lambda folder: _fetch(folder / name)) / name


def _fetch(target: Path) -> None:
    # apt's own downloader honours the host's proxy and credentials.
    run("/usr/lib/apt/apt-helper", "download-file", _mirror() + POOL_FILE, target)
    found = hashlib.sha256(target.read_bytes()).hexdigest()
    if found != SHA256:
        raise EngineError(f"{POOL_FILE} has the SHA-256 {found}, expected {SHA256}")


def _mirror() -> str:
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise EngineError("NCCL's source comes from Debian, but apt knows no Debian mirror; add one and update")
    return mirrors[0]
