from __future__ import annotations

DOCUMENTATION = """
module: cuda_kernel_info
short_description: Tell whether CUDA software runs on a GPU, from its binaries
description:
  - Reads the ELF and fatbin headers of the shared libraries in venvs, folders, wheels or single files.
  - Finds kernels that the GPU or its driver cannot load, a missing CUDA runtime, a CPU-only torch, libraries for
    another processor and damaged files.
  - Needs no CUDA tools and no GPU, and runs none of the code that it reads.
author: The gb10.cluster contributors
options:
  paths:
    description: Venvs, folders, libraries or wheels on the managed node. A CUDA runtime in one serves them all.
    type: list
    elements: path
    required: true
    aliases: [path]
  capability:
    description: The GPU's compute capability. Quote it.
    type: str
    default: "12.1"
  driver_cuda:
    description: The CUDA version of the driver, as C(nvidia-smi) shows it. Quote it.
    type: str
    default: "13.0"
  machine:
    description: The processor that the software is to run on.
    type: str
    choices: [aarch64, x86_64]
    default: aarch64
  cuda_home:
    description:
      - A CUDA toolkit in which to look for C(libcudart).
      - Without it, a toolkit of the driver's major version is assumed.
    type: path
attributes:
  check_mode:
    description: Changes nothing, so check mode gives the same result.
    support: full
  diff_mode:
    description: There is no change to show.
    support: none
notes:
  - The task succeeds whatever the verdict is; test RV(ok). It fails on a bad option or when it finds no library.
  - Code that loads can still be a stub, and kernels that are compiled at run time are not seen.
"""

EXAMPLES = """
- name: Refuse a venv that does not run on a DGX Spark
  gb10.cluster.cuda_kernel_info:
    paths: [/srv/vllm/venv]
    cuda_home: /usr/local/cuda
  register: kernels
  failed_when: kernels is failed or not kernels.ok

- name: Judge a wheel for a newer driver, on the controller
  gb10.cluster.cuda_kernel_info:
    paths: [vllm-0.35.0-cp38-abi3-manylinux_2_28_aarch64.whl]
    driver_cuda: "13.2"
  delegate_to: localhost
  register: wheel
"""

RETURN = """
ok:
  description: Whether there is no problem.
  returned: success
  type: bool
capability:
  description: The capability that was judged for.
  returned: success
  type: str
driver_cuda:
  description: The driver's CUDA version that was judged for.
  returned: success
  type: str
machine:
  description: The processor that was judged for.
  returned: success
  type: str
scanned:
  description: How many libraries were read.
  returned: success
  type: int
problems:
  description: What stops the software from running. One that the CUTLASS FP8 fallback avoids also has C(avoidable).
  returned: success
  type: list
  elements: dict
  contains:
    kind:
      description: One of V(arch_locked), V(ptx_too_new), V(no_kernels), V(cudart), V(cpu_torch), V(cpu_vllm),
        V(processor), V(unreadable) and, in RV(notes), V(fp8_fallback).
      type: str
    message:
      description: What was found.
      type: str
    remedy:
      description: What to do.
      type: str
    affects:
      description: The features that the kernels belong to, such as FP8 or attention, as far as their names tell.
      type: list
      elements: str
    libraries:
      description: The paths of the libraries concerned.
      type: list
      elements: str
notes:
  description: Findings that do not change the verdict, with the fields of RV(problems).
  returned: success
  type: list
  elements: dict
libraries:
  description: Each library that holds GPU code, is unreadable, or has the wrong processor or CUDA runtime.
  returned: success
  type: list
  elements: dict
  contains:
    path:
      description: Where it is.
      type: str
    name:
      description: Its path within site-packages, the wheel or the folder.
      type: str
    status:
      description: One of V(exact), V(compatible), V(jit), V(missing), V(no_gpu_code) and V(unreadable).
      type: str
    error:
      description: Why it is unreadable, or empty.
      type: str
    machine:
      description: Its processor.
      type: str
    needs:
      description: The libraries that it links to.
      type: list
      elements: str
    fatbins:
      description: How many of its fatbins are exact, compatible, jit and missing.
      type: dict
    sass:
      description: The number of cubins for each target.
      type: dict
      sample: {sm_120f: 16, sm_90a: 27}
    ptx:
      description: The number of PTX entries for each target.
      type: dict
      sample: {compute_80: 14}
    ptx_isa:
      description: The ISA versions of its PTX.
      type: list
      elements: str
"""

from pathlib import Path

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.kernels import MACHINES, inspect
from ..module_utils._node.schema.json_values import Json

OPTIONS: Json = {
    "paths": {"type": "list", "elements": "path", "required": True, "aliases": ["path"]},
    "capability": {"type": "str", "default": "12.1"},
    "driver_cuda": {"type": "str", "default": "13.0"},
    "machine": {"type": "str", "choices": list(MACHINES), "default": "aarch64"},
    "cuda_home": {"type": "path"},
}


def work(given: Json, check_mode: bool) -> Json:
    paths = [Path(path) for path in given["paths"]]
    cuda_home = Path(given["cuda_home"]) if given["cuda_home"] else None
    report = inspect(paths, given["capability"], given["driver_cuda"], given["machine"], cuda_home)
    report["notes"] = report.pop("warnings")  # Ansible keeps that key for itself
    return report


if __name__ == "__main__":
    run_module(work, **OPTIONS)
