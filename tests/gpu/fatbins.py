"""Tiny fatbins, and what the driver makes of them."""

import ctypes
import re
import subprocess

import torch

SOURCE = 'extern "C" __global__ void mark(int *out) { *out = 42; }\n'
CUDA = ctypes.CDLL("libcuda.so.1")


def driver_version():
    version = ctypes.c_int()
    assert CUDA.cuDriverGetVersion(ctypes.byref(version)) == 0
    return version.value // 1000, version.value % 1000 // 10


def build(folder, targets):
    """`targets` is like "sm_90a+compute_80"; "compute_80@9.9" is PTX that declares that ISA."""
    source, fatbin = folder / "mark.cu", folder / "mark.fatbin"
    source.write_text(SOURCE)
    if "@" in targets:
        target, isa = targets.split("@")
        ptx = folder / "mark.ptx"
        subprocess.run(["nvcc", "-ptx", f"-arch={target}", "-o", ptx, source], check=True)
        ptx.write_text(re.sub(r"\.version \S+", f".version {isa}", ptx.read_text()))
        image = f"--image3=kind=ptx,sm={target.split('_')[1]},file={ptx}"
        subprocess.run(["fatbinary", "-64", f"--create={fatbin}", image], check=True)
    else:
        codes = [f"-gencode=arch=compute_{target.split('_')[1]},code={target}" for target in targets.split("+")]
        subprocess.run(["nvcc", "-fatbin", *codes, "-o", fatbin, source], check=True)
    return fatbin


def run(fatbin):
    """Load the kernel and launch it; gives the name of the driver's first error, or CUDA_SUCCESS."""
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    module, kernel, name = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_char_p()
    status = CUDA.cuModuleLoad(ctypes.byref(module), bytes(fatbin))
    status = status or CUDA.cuModuleGetFunction(ctypes.byref(kernel), module, b"mark")
    if not status:
        pointer = ctypes.c_void_p(out.data_ptr())
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(pointer))
        assert CUDA.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
        assert out.item() == 42
    CUDA.cuGetErrorName(status, ctypes.byref(name))
    return name.value.decode()


def as_library(fatbin):
    """A shared library with the same bytes in the section where nvcc puts them."""
    assembly, library = fatbin.with_suffix(".s"), fatbin.with_name("libmark.so")
    assembly.write_text(f'.section .nv_fatbin,"a"\n.balign 8\n.incbin "{fatbin}"\n')
    subprocess.run(["gcc", "-shared", "-Wa,--noexecstack", "-o", library, assembly], check=True)
    return library
