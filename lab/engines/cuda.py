"""A CUDA toolkit put together from NVIDIA's wheels."""

import json
import tempfile
import zipfile
from pathlib import Path

from .downloads import download
from .store import cached

RUNTIME = "nvidia-cuda-runtime==13.0.96"
PINS = (
    RUNTIME,
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-culibos==13.0.85",
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-nvml-dev==13.0.87",
    "nvidia-nvvm==13.0.88",
)
PREFIX = "nvidia/cu13/"


def cuda_home(cache: Path) -> Path:
    """Return a folder laid out like `/usr/local/cuda`, which works wherever it is mounted."""
    return cached(cache, "cuda", [Path(__file__)], _assemble)


def _assemble(home: Path) -> None:
    with tempfile.TemporaryDirectory() as wheels:
        download(Path(wheels), *PINS)
        for wheel in Path(wheels).iterdir():
            _unpack(wheel, home)
    # Wheels cannot hold links, and these two are what nvcc and the linker look for.
    (home / "lib64").symlink_to("lib")
    (home / "lib/libcudart.so").symlink_to("libcudart.so.13")
    (home / "version.json").write_text(json.dumps({"cuda": {"name": "CUDA SDK", "version": "13.0.2"}}))


def _unpack(wheel: Path, home: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            if entry.filename.startswith(PREFIX) and not entry.is_dir():
                target = home / entry.filename.removeprefix(PREFIX)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(archive.read(entry))
                target.chmod(0o755 if target.parent.name == "bin" else 0o644)
