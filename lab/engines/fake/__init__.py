"""The fake engine: imitations of vLLM, Ray, torch and NCCL that install and start in a moment."""

from pathlib import Path

from ..archives import write_tarball
from ..cuda import RUNTIME, cuda_home
from ..downloads import pinned_wheels, tool_wheels
from ..engine import Engine
from ..store import cached
from .libraries import NATIVE, compile_libraries, nccl_tree
from .model import write_model
from .wheels import OPTIONS, PACKAGES, VLLM_VERSIONS, write_wheels

HERE = Path(__file__).parent
MODEL = "lab/tiny-chat"
NCCL_ARCHIVES = {"nccl-tiny.tar.gz": "2.30.7", "nccl-tiny-old.tar.gz": "2.27.3"}


def prepare(cache: Path) -> Engine:
    """Build the wheels, the model and the NCCL archives."""
    cuda = cuda_home(cache)
    archives = HERE.parent / "archives.py"
    native = (NATIVE, HERE / "libraries.py")
    libraries = cached(cache, "fake-libraries", [cuda.name, *native], lambda folder: compile_libraries(folder, cuda))
    wheel_inputs = (libraries.name, PACKAGES, OPTIONS, HERE / "wheels.py", archives)
    wheels = cached(cache, "fake-wheels", wheel_inputs, lambda folder: write_wheels(folder, libraries))
    files = cached(cache, "fake-files", [repr(NCCL_ARCHIVES), *native, archives], _write_nccl_archives)
    return Engine(
        wheel_dirs=(wheels, pinned_wheels(cache, "cuda-runtime", [RUNTIME]), tool_wheels(cache)),
        models={MODEL: cached(cache, "fake-model", [HERE / "model.py"], write_model)},
        files={name: files / name for name in NCCL_ARCHIVES},
        settings={"spark_model": MODEL, "spark_vllm_version": VLLM_VERSIONS[0]},
        nccl_archive="nccl-tiny.tar.gz",
    )


def _write_nccl_archives(folder: Path) -> None:
    for name, version in NCCL_ARCHIVES.items():
        write_tarball(folder / name, f"nccl-{version}-1", nccl_tree(version))
