"""The kernel check's prediction from the headers, against what the driver does with the same bytes."""

import platform
import subprocess

import fatbins
import pytest
import torch

from plugins.module_utils._node import kernels
from plugins.module_utils._node.kernels import rules

GPU, DRIVER = torch.cuda.get_device_capability(), fatbins.driver_version()
OWN = f"{GPU[0]}{GPU[1]}"
NEWEST = rules.newest_isa(DRIVER)
TOO_NEW = [f"compute_80@{NEWEST[0]}.{NEWEST[1] + step}" for step in (1, 2)]
KNOWN = subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split()
ARCHES = [arch for arch in ("80", "89", "90", "90a", "100", "100a", "100f") if f"sm_{arch.rstrip('af')}" in KNOWN]
ARCHES += [arch for arch in ("120", "120a", "120f", "121", "121a", "121f") if f"sm_{arch.rstrip('af')}" in KNOWN]
TARGETS = [f"{kind}_{arch}" for kind in ("sm", "compute") for arch in ARCHES]
TARGETS += ["sm_80+compute_80", "sm_80+sm_100a", f"sm_80+sm_{OWN}", f"compute_80@{rules.dotted(NEWEST)}", *TOO_NEW]


@pytest.mark.parametrize("targets", TARGETS)
def test_the_rules_predict_the_driver(tmp_path, targets):
    fatbin = fatbins.build(tmp_path, targets)
    report = kernels.inspect([fatbins.as_library(fatbin)], rules.dotted(GPU), rules.dotted(DRIVER), platform.machine())
    [library] = report["libraries"]
    answer = fatbins.run(fatbin)
    print(targets, library["status"], answer)
    refusal = "CUDA_ERROR_UNSUPPORTED_PTX_VERSION" if targets in TOO_NEW else "CUDA_ERROR_NO_BINARY_FOR_GPU"
    assert library["status"] in rules.FITS
    assert answer == (refusal if library["status"] == rules.MISSING else "CUDA_SUCCESS")
