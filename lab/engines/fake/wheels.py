"""Pack the sources under `packages/` and the compiled libraries into wheels."""

from pathlib import Path

from ..archives import write_wheel
from ..store import read_tree
from .libraries import WHEEL_NCCL

PACKAGES = Path(__file__).parent / "packages"
VLLM_VERSIONS = ("0.31.0", "0.32.0", "0.33.0", "0.35.0")
TOO_NEW = "0.35.0"
OPTIONS = Path(__file__).with_name("options.json")  # what ../real/serve_options.py prints
EXTRA_VERSIONS = ("1.0.0", "1.1.0")
RAY = "2.61.0"
TORCH = "2.13.0"


def write_wheels(folder: Path, libraries: Path) -> None:
    """Write every fake wheel into `folder`."""
    built = read_tree(libraries)
    write_wheel(folder, "nvidia-nccl-cu13", WHEEL_NCCL, {"nvidia/nccl/lib/libnccl.so.2": built["libnccl.so.2"]})
    torch = {**_package("torch", TORCH), "torch/lib/libtorch_cuda.so": built["libtorch_cuda.so"]}
    write_wheel(folder, "torch", TORCH, torch, [f"nvidia-nccl-cu13=={WHEEL_NCCL}", "nvidia-cuda-runtime==13.0.*"])
    write_wheel(folder, "ray", RAY, _package("ray", RAY), script="ray = ray.cli:main")
    for version in VLLM_VERSIONS:
        vllm = {**_package("vllm", version), "vllm/_C.abi3.so": built["_C.abi3.so"]}
        vllm["vllm/entrypoints/cli/options.json"] = serve_options()
        if version == TOO_NEW:
            vllm["vllm/_moe_C.abi3.so"] = built["_moe_C.abi3.so"]
        write_wheel(folder, "vllm", version, vllm, [f"torch=={TORCH}"], script="vllm = vllm.cli:main")
    for version in EXTRA_VERSIONS:
        write_wheel(folder, "lab-extra", version, _package("lab_extra", version))


def serve_options() -> bytes:
    """Return the names of the real `vllm serve`'s options, by kind."""
    return OPTIONS.read_bytes()


def _package(name: str, version: str) -> dict[str, bytes]:
    """Return a package's files, with `version` in place of the sources' 0.0.0."""
    stamp = f'__version__ = "{version}'.encode()
    sources = read_tree(PACKAGES / name)
    return {f"{name}/{path}": content.replace(b'__version__ = "0.0.0', stamp) for path, content in sources.items()}
