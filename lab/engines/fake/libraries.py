"""Compile the few real CUDA libraries inside the fake wheels."""

import shutil
import struct
from pathlib import Path

from ..store import read_tree, run

NATIVE = Path(__file__).parent / "native"
WHEEL_NCCL = "2.29.7"
NVIDIA_RPATH = "$ORIGIN/../../nvidia/nccl/lib:$ORIGIN/../../nvidia/cu13/lib"


def nccl_tree(version: str) -> dict[str, bytes]:
    """Return the source files of the tiny NCCL, calling itself `version`."""
    major, minor, patch = version.split(".")
    fields = {"NCCL_MAJOR": major, "NCCL_MINOR": minor, "NCCL_PATCH": patch, "NCCL_SUFFIX": "", "PKG_REVISION": "1"}
    version_mk = "".join(f"{name:<12} := {value}".rstrip() + "\n" for name, value in fields.items())
    return {**read_tree(NATIVE / "nccl"), "makefiles/version.mk": version_mk.encode()}


def compile_libraries(folder: Path, cuda: Path) -> None:
    """Leave `libnccl.so.2`, `libtorch_cuda.so`, `_C.abi3.so` and `_moe_C.abi3.so` in `folder`."""
    work = folder / "work"
    for name, content in {**read_tree(NATIVE), **nccl_tree(WHEEL_NCCL)}.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_bytes(content)

    run("make", "src.build", f"CUDA_HOME={cuda}", "BUILDDIR=build", f"NVCC_GENCODE={_gencode('120')}", cwd=work)
    shutil.copy(work / "build/lib/libnccl.so.2", folder)

    def library(source: str, gencode: str, name: str, *link: str) -> None:
        nvcc = [str(cuda / "bin/nvcc"), gencode, "-Xcompiler=-fPIC", "--frandom-seed=1", "-Ibuild/include"]
        run(*nvcc, "-c", source, "-o", "unit.o", cwd=work)
        run("g++", "-shared", "-s", "unit.o", "-o", folder / name, f"-L{cuda}/lib64", "-lcudart", *link, cwd=work)

    # The old tag makes a DT_RPATH, which like the real torch's wins over LD_LIBRARY_PATH.
    rpath = "-Wl,--disable-new-dtags,-rpath,"
    library("torch_cuda.cu", _gencode("120"), "libtorch_cuda.so", "-Lbuild/lib", "-lnccl", rpath + NVIDIA_RPATH)
    library("vllm_ops.cu", _gencode("120f"), "_C.abi3.so")
    library("vllm_ops.cu", "-gencode=arch=compute_80,code=compute_80", "_moe_C.abi3.so")
    _claim_isa(folder / "_moe_C.abi3.so", 9, 2)
    shutil.rmtree(work)


def _claim_isa(library: Path, major: int, minor: int) -> None:
    """Make the library's one piece of PTX look like the work of a newer compiler."""
    data = bytearray(library.read_bytes())
    entry = data.index(struct.pack("<IHH", 0xBA55ED50, 1, 16)) + 16
    struct.pack_into("<HH", data, entry + 24, minor, major)
    library.write_bytes(data)


def _gencode(arch: str) -> str:
    return f"-gencode=arch=compute_{arch},code=sm_{arch}"
