"""CUDA forward compatibility, with a stand-in for the image's libcuda."""

import json
import subprocess
import sys

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import gpu_probe
from ansible_collections.gb10.cluster.plugins.module_utils._node.release.container import first, run
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.deployments import runtime_of
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import release_checks

from lab.situations.docker import compile_libcuda

LOADED = """
import ctypes
ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
print(version.value)
"""


@pytest.fixture
def image(tmp_path):
    """An image on a node whose own driver is CUDA 13.0."""
    compile_libcuda(tmp_path / "node", 13000)
    env = {"_CUDA_COMPAT_PATH": f"{tmp_path}/compat", "LD_LIBRARY_PATH": f"{tmp_path}/node"}
    return {"programs": {"python": sys.executable}, "env": env, "paths": []}


def started(given):
    return subprocess.check_output([sys.executable, *run.first_program()], input=given, env={}, text=True).strip()


@pytest.mark.parametrize(
    ("folder", "status", "loaded", "judged"),
    [
        ("compat/lib.real", 0, "13040", "13.4"),
        ("compat", 0, "13040", "13.4"),
        ("compat/lib.real", 803, "13000", "13.0"),
        ("elsewhere", 0, "13000", "13.0"),
    ],
)
def test_a_program_loads_the_driver_that_the_image_is_judged_by(tmp_path, image, folder, status, loaded, judged):
    compile_libcuda(tmp_path / folder, 13040, status)
    assert started(run.opening(image, ["python", "-c", LOADED], {})) == loaded
    driver = json.loads(started(json.dumps([[], image["env"]])))
    assert run.target_with_image_driver({"driver_cuda": "13.0"}, driver) == {"driver_cuda": judged}


def test_the_probe_keeps_it_beside_the_owners_library_path(tmp_path, image, monkeypatch):
    compile_libcuda(tmp_path / "compat", 13040)
    (tmp_path / "probe.py").write_text(
        "import json, os, sys; print((os.environ | json.load(sys.stdin)['env'])['LD_LIBRARY_PATH'])"
    )
    monkeypatch.setattr(gpu_probe, "FOLDER", tmp_path)
    monkeypatch.setattr(gpu_probe.release_folders, "require_receipt", lambda _: {"image": image})
    monkeypatch.setattr(run, "files", lambda *_: [])
    spec = {"release": "image-1", "env": {}, "container": {"arguments": [], "unset": []}}
    request = gpu_probe._in_image(spec, runtime_of(spec), {"env": {"LD_LIBRARY_PATH": "/owners"}})[2]
    assert started(json.loads(request)["given"]) == f"{tmp_path}/compat:/owners"


@pytest.mark.parametrize(("kinds", "statuses"), [([], ["ok"]), (["ptx_too_new"], ["warn", "fail"])])
def test_a_driver_that_fails_is_named_only_if_the_image_needs_it(tmp_path, image, kinds, statuses):
    compile_libcuda(tmp_path / "compat", 13040, 803)
    problems = [{"kind": kind, "message": "", "remedy": ""} for kind in kinds]
    driver = first.forward_driver(image["env"])
    found = list(
        release_checks.kernel_findings(
            "a", {"problems": problems, "warnings": [], "libraries": 1, "forward_driver": driver}
        )
    )
    assert [finding.status for finding in found] == statuses
    assert ("CUDA error 803" in found[0].message) == bool(kinds)
