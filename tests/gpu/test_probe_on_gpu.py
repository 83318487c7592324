import json
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from plugins.module_utils._node import gpu_probe
from plugins.plugin_utils._controller.probe_report import judge

SCRIPT = Path(__file__).parents[2] / "roles/check/files/gpu_probe.py"


def probe(parts, world=1, **env):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        request = {"rank": 0, "world": world, "address": "127.0.0.1", "port": free.getsockname()[1]}
    given = {"request": request, "env": {"NCCL_SOCKET_IFNAME": "lo", **env}, "parts": parts}
    done = subprocess.run([sys.executable, SCRIPT], input=json.dumps(given), capture_output=True, text=True, check=True)
    found = gpu_probe.parse(done.stdout, [])["parts"]
    for name, part in found.items():
        print(name, part, judge(name, part)[:2])
    return found


def test_a_healthy_gpu_passes():
    found = probe(gpu_probe.PARTS)
    statuses = {name: judge(name, part)[0] for name, part in found.items()}
    assert statuses.pop("cutlass_fp8") in ("ok", "skipped")
    assert statuses == dict.fromkeys(("device", "nccl", "bf16", "fp8", "triton_compile", "clock"), "ok")
    assert len(found["nccl"]["libraries"]) == 1
    assert found["nccl"]["version"]


@pytest.mark.parametrize(("part", "function"), [("bf16", "matmul"), ("fp8", "_scaled_mm")])
@pytest.mark.parametrize("fault", ["one element", "nan", "zeros"])
def test_a_planted_wrong_result_is_caught(monkeypatch, part, function, fault):
    real = getattr(torch, function)

    def faulty(*arguments, **options):
        product = real(*arguments, **options)
        if fault == "zeros":
            return product.zero_()
        product[3, 5] += product.abs().max() * (0.03 if fault == "one element" else float("nan"))
        return product

    monkeypatch.setattr(torch, function, faulty)
    status, message, _ = judge(part, runpy.run_path(str(SCRIPT))["measure"](part, {}))
    assert status == "fail"
    assert "is wrong" in message


def test_a_hidden_gpu_is_named():
    found = probe(gpu_probe.PARTS, CUDA_VISIBLE_DEVICES="")
    assert list(found) == ["device"]
    assert "torch sees no GPU" in judge("device", found["device"])[1]


def test_an_absent_peer_and_a_missing_compiler_do_not_cost_the_other_parts():
    found = probe({"nccl": 8, "triton_compile": 60, "bf16": 60}, world=2, CC="/nonexistent/gcc")
    assert [part["state"] for part in found.values()] == ["hung", "crashed", "done"]
