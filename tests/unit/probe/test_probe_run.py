import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import credentials, store, systemd
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import gpu_probe
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import templates

ROOT = Path(__file__).parents[3]
SCRIPT = ROOT / "roles/check/files/gpu_probe.py"
SECRET = "hf_very_secret"


@pytest.fixture
def spawned(monkeypatch, tmp_path):
    """A node whose torch is `tmp_path/torch.py`, and whose systemd runs a unit to its end at once."""
    calls = []

    def spawn(unit, command, properties):
        calls.append([*map(str, command), *properties])
        with (gpu_probe.FOLDER / "input").open() as given, (gpu_probe.FOLDER / "output").open("a") as output:
            subprocess.run([sys.executable, *command[1:]], stdin=given, stdout=output, check=True)

    monkeypatch.setattr(gpu_probe, "FOLDER", tmp_path / "probe")
    monkeypatch.setattr(gpu_probe, "attempt", lambda command: None)
    monkeypatch.setattr(paths, "DEPLOYMENT", tmp_path / "deployment.json")
    monkeypatch.setattr(credentials, "env", lambda _: {"HF_TOKEN": SECRET})
    monkeypatch.setattr(systemd, "is_alive", lambda unit: False)
    monkeypatch.setattr(systemd, "spawn", spawn)
    unit = {"release": "r", "env": {"PYTHONPATH": str(tmp_path)}}
    store.write_json(paths.DEPLOYMENT, {"units": {"ray-worker": unit}})
    return calls


def probe(serving=False):
    gpu_probe.start(FIRST, {"serving": serving}, SCRIPT.read_text())
    assert not (gpu_probe.FOLDER / "input").exists()
    result = gpu_probe.collect()
    assert not gpu_probe.FOLDER.exists()
    return result


def test_a_torch_without_cuda_ends_the_probe(spawned, tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.0'")
    assert probe()["parts"] == {"device": {"state": "no_gpu", "detail": "torch 2.0, built without CUDA"}}


def test_secrets_reach_the_probe_but_neither_arguments_nor_the_result(spawned, tmp_path):
    (tmp_path / "torch.py").write_text("import os; raise ImportError(os.environ['HF_TOKEN'])")
    assert probe()["parts"]["device"]["detail"] == "ImportError: ********"
    assert SECRET not in json.dumps(spawned)


@pytest.mark.parametrize(
    ("code", "seconds", "state"),
    [("import os; os.kill(os.getpid(), 9)", 60, "crashed"), ("signal.pause()", 0.2, "hung")],
)
def test_a_lost_part_does_not_cost_the_next(spawned, tmp_path, monkeypatch, code, seconds, state):
    (tmp_path / "torch.py").write_text(f"import signal; {code}")
    monkeypatch.setattr(gpu_probe, "PARTS", {"bf16": seconds, "fp8": seconds})
    assert {name: part["state"] for name, part in probe()["parts"].items()} == {"bf16": state, "fp8": state}


def test_memory_is_read_again_beside_a_model(spawned, monkeypatch):
    monkeypatch.setattr(gpu_probe, "MEMORY_NEEDED", 2**60)
    assert "A model is serving" in probe(serving=True)["error"]
    assert not spawned


def test_the_probe_has_the_engines_limits_and_hardening():
    lines = templates.render("vllm_serve", "vllm-serve.service", slot=FIRST).splitlines()
    kinds = ("User", "Group", "Working", "Limit", "NoNew", "Protect", "Private", "Restrict", "Device")
    kinds += ("Capability", "Lock", "SystemCall")
    assert {line for line in lines if line.startswith(kinds)} == set(gpu_probe.AS_THE_ENGINE)


def test_the_transport_and_the_library_are_read():
    script = runpy.run_path(str(SCRIPT))
    chosen = "h:1:1 [0] NCCL INFO Using network Socket\n"
    connected = "h:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/2/GDRDMA\n"
    assert script["transports"](chosen) == ["Socket"]
    assert script["transports"](chosen + connected) == ["IB"]
    maps = "1-2 r-xp 0 08:01 7  /opt/n/libnccl.so.2.30.7\n2-3 r--p 0 08:01 8  /opt/n/libnccl-net.so\n"
    assert script["mapped_nccl"](maps * 2) == ["/opt/n/libnccl.so.2.30.7"]
