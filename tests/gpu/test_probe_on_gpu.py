import json
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import as_the_engine
import pytest
import torch
from plugins.plugin_utils._controller.probe_report import judge

from plugins.module_utils._node import gpu_probe

SCRIPT = Path(__file__).parents[2] / "roles/check/files/gpu_probe.py"
AS_THE_ENGINE = (sys.executable, as_the_engine.__file__, sys.executable)

# Prints its privileges, and how two harmless requests that the unit forbids end: to read the clock's tuning, and to
# make a packet socket.
WITNESS = """
import ctypes, errno, json, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result):
    return errno.errorcode[ctypes.get_errno()] if result < 0 else "ok"
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({
    "root": os.getuid() == 0,
    "no_new_privileges": int(status["NoNewPrivs"]),
    "capabilities": int(status["CapBnd"], 16) | int(status["CapEff"], 16) > 0,
    "adjtimex": outcome(libc.adjtimex(ctypes.create_string_buffer(512))),
    "packet_socket": outcome(libc.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)),
    "unix_socket": outcome(libc.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0)),
}))
"""


def probe(parts, world=1, command=(sys.executable, SCRIPT), **env):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        request = {"rank": 0, "world": world, "address": "127.0.0.1", "port": free.getsockname()[1]}
    given = {"request": request, "env": {"NCCL_SOCKET_IFNAME": "lo", **env}, "parts": parts}
    done = subprocess.run(command, input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True)
    found = gpu_probe.parse(done.stdout, [])["parts"]
    for name, part in found.items():
        print(name, part, judge(name, part)[:2])
    return found


def assert_healthy(found):
    statuses = {name: judge(name, part)[0] for name, part in found.items()}
    assert statuses.pop("cutlass_fp8") in ("ok", "skipped")
    assert statuses == dict.fromkeys(("device", "nccl", "bf16", "fp8", "triton_compile", "clock"), "ok")
    assert len(found["nccl"]["libraries"]) == 1
    assert found["nccl"]["version"]


def test_a_healthy_gpu_passes():
    assert_healthy(probe(gpu_probe.PARTS))


def test_a_healthy_gpu_passes_under_the_engines_restrictions():
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, as_the_engine.USER)
        script = shutil.copy(SCRIPT, home)  # the checkout may be closed to that user
        assert_healthy(probe(gpu_probe.PARTS, command=[*AS_THE_ENGINE, script], HOME=home))


def test_the_engines_restrictions_are_in_force():
    free = json.loads(subprocess.check_output([sys.executable, "-c", WITNESS], user=as_the_engine.USER, cwd="/"))
    held = json.loads(subprocess.check_output([*AS_THE_ENGINE, "-c", WITNESS], cwd="/"))
    print("without the restrictions", free, "with them", held)
    assert (free["adjtimex"], free["packet_socket"]) == ("ok", "EPERM")
    assert held == {
        "root": False,
        "no_new_privileges": 1,
        "capabilities": False,
        "adjtimex": "EPERM",
        "packet_socket": "EAFNOSUPPORT",
        "unix_socket": "ok",
    }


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
