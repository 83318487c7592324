import re
import struct
from pathlib import Path

import pytest
from amend_site import apply, install, tree
from ansible_collections.gb10.cluster.plugins.module_utils._node import kernels
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.drift import package_drift
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import fp8_fallback, post_install
from ansible_collections.gb10.cluster.plugins.module_utils._node.release.container import in_container
from ansible_collections.gb10.cluster.plugins.module_utils._node.release.fp8_fallback import (
    BLOCK,
    PLAIN,
    SWITCHES,
    VARIABLE,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import probe_report
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import release_checks

FIXTURES = Path(__file__).parents[1] / "kernels/fixtures"
CLASSES = "vllm/model_executor/kernels/linear/scaled_mm/cutlass.py"
OPS = "vllm/_C.abi3.so"
EARLY = {
    "vllm/envs.py": f"{VARIABLE} = []\n",
    CLASSES: f"class {PLAIN}:\n    pass\n",
    SWITCHES: '''\
def cutlass_fp8_supported() -> bool:
    """Ask the GPU."""
    return True

def cutlass_block_fp8_supported(): return True

def cutlass_group_gemm_supported():
    return True

CUTLASS_FP8_SUPPORTED = True
CUTLASS_BLOCK_FP8_SUPPORTED = (
    True
)
''',
}
LATE = EARLY | {CLASSES: f"class {PLAIN}:\n    pass\nclass {BLOCK}(object):\n    pass\n"}


def library(name):
    return (FIXTURES / f"{name}.elf").read_bytes()


def locked(cutlass=True, moe=False):
    """FP8 and FP4 kernels for sm_120a alone; with `moe`, a general kernel too."""
    data = bytearray(library("locked"))
    if not moe:  # the third fatbin becomes one for Hopper
        starts = [found.start() for found in re.finditer(re.escape(struct.pack("<I", 0xBA55ED50)), data)]
        struct.pack_into("<I", data, starts[2] + 16 + 28, 90)
    return bytes(data).replace(b"_Z8gemm_fp8Pf", b"cutlass_fp8_x") if cutlass else bytes(data)


def inspect(site):
    return kernels.inspect([site], machine="x86_64")


def judged(**sites):
    rest = {"differences": [], "lock_sha256": "0"}
    return list(release_checks.findings({name: {"kernels": inspect(site), **rest} for name, site in sites.items()}, {}))


def test_the_early_form_turns_off_both_functions_and_both_constants(tmp_path):
    site = install(tmp_path, EARLY)
    assert apply(site, setting="yes")["fp8_fallback"]["disabled"] == [PLAIN]
    names = {}
    exec((site / SWITCHES).read_text(), names)
    assert names["cutlass_fp8_supported"]() is names["cutlass_block_fp8_supported"]() is False
    assert names["CUTLASS_FP8_SUPPORTED"] is names["CUTLASS_BLOCK_FP8_SUPPORTED"] is False
    assert names["cutlass_group_gemm_supported"]()
    assert package_drift.inspect(tmp_path, files=True)["ok"]


def test_the_late_form_is_the_variable_alone(tmp_path):
    site = install(tmp_path, LATE)
    assert apply(site, setting="yes")["fp8_fallback"]["disabled"] == [PLAIN, BLOCK]
    assert all((site / name).read_text() == text for name, text in LATE.items())


@pytest.mark.parametrize("change", [{SWITCHES: "pass\n"}, {SWITCHES: "def ("}, {"vllm/envs.py": ""}])
def test_a_source_that_fits_neither_form_is_refused(tmp_path, change):
    with pytest.raises(NodeError, match="neither of its forms"):
        apply(install(tmp_path, EARLY | change), setting="yes")


@pytest.mark.parametrize("source", [EARLY, LATE])
def test_locked_kernels_switch_it_on_once_and_the_gate_only_warns(tmp_path, source):
    site = install(tmp_path, source | {OPS: locked()})
    assert [found.status for found in judged(a=site)] == ["fail"]
    first, files = apply(site, kernels=inspect(site)), tree(site)
    assert first["fp8_fallback"]["reason"] == "kernels"
    (warning,) = judged(a=site)
    assert (warning.status, "fallback is on" in warning.message, "FP4" in warning.remedy) == ("warn", True, True)
    assert (apply(site, kernels=inspect(site)), tree(site)) == (first, files)


@pytest.mark.parametrize(
    "files",
    [
        {OPS: locked(moe=True)},
        {OPS: locked(cutlass=False)},
        {OPS: locked().replace(b"libcudart.so.13", b"libcudart.so.12")},
        {OPS: locked(), "vllm/_moe_C.abi3.so": library("hopper")},
        {OPS: locked(), "torch/lib/libtorch_cuda.so": locked()},
    ],
)
def test_an_unsound_release_gets_none_and_is_refused_even_with_it(tmp_path, files):
    site = install(tmp_path, EARLY | files)
    assert apply(site, kernels=inspect(site))["fp8_fallback"] is None
    apply(site, setting="yes")
    assert "fail" in [found.status for found in judged(a=site)]


@pytest.mark.parametrize(("ops", "setting", "status"), [(library("family"), "auto", "ok"), (locked(), "no", "fail")])
def test_it_stays_off_if_unneeded_or_unwanted(tmp_path, ops, setting, status):
    site = install(tmp_path, EARLY | {OPS: ops})
    before = tree(site)
    assert apply(site, setting=setting, kernels=inspect(site))["fp8_fallback"] is None
    assert (tree(site), [found.status for found in judged(a=site)]) == (before, [status])


def test_the_gate_refuses_nodes_that_decided_differently(tmp_path):
    sites = {name: install(tmp_path / name, LATE | {OPS: library("family")}) for name in "ab"}
    apply(sites["a"], probe_failed=True)
    (failure,) = [found for found in judged(**sites) if found.status == "fail"]
    assert "except on b" in failure.message


def test_the_variable_joins_the_owners_own(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "RELEASES", tmp_path)
    site = install(tmp_path / "r/venv", LATE)
    env = {VARIABLE: f"Marlin, {BLOCK},", "A": "b"}
    assert post_install.environment("r", env) == env
    store.write_json(tmp_path / "r" / paths.RECEIPT, {"amended": apply(site, setting="yes")})
    assert post_install.environment("r", env) == {VARIABLE: f"Marlin,{BLOCK},{PLAIN}", "A": "b"}
    assert post_install.environment("r", {}) == {VARIABLE: f"{PLAIN},{BLOCK}"}


@pytest.mark.parametrize(("files", "edited"), [(EARLY, [SWITCHES]), (LATE, [])])
def test_a_failed_probe_gives_an_image_its_form_beside_the_images_own_variable(tmp_path, monkeypatch, files, edited):
    site = install(tmp_path / "image", files)
    monkeypatch.setattr(paths, "RELEASES", tmp_path)
    monkeypatch.setattr(in_container, "_vllm", lambda: site / "vllm")
    monkeypatch.setattr(in_container, "_kernels", lambda target: {"problems": []})
    monkeypatch.setattr(in_container, "_make_world_accessible", lambda path: None)
    monkeypatch.setattr(in_container, "_NCCL", "")
    monkeypatch.setenv(VARIABLE, "Theirs")
    request = {"diffs": [], "fp8_fallback": "auto", "target": {}}
    assert in_container.finish(request)["amended"]["fp8_fallback"] is None
    amended = in_container.finish(request | {"probe_failed": True})["amended"]
    assert (amended["fp8_fallback"]["reason"], amended["fp8_fallback"]["edited"]) == ("probe", edited)
    (tmp_path / "r").mkdir()
    store.write_json(tmp_path / "r" / paths.RECEIPT, {"amended": amended})
    assert post_install.environment("r", {})[VARIABLE].startswith(f"Theirs,{PLAIN}")
    assert post_install.environment("r", {VARIABLE: "Mine"})[VARIABLE].startswith(f"Mine,{PLAIN}")


def probed(**changes):
    parts = {part: {"error": 0.003} for part in ("bf16", "fp8", "cutlass_fp8")}
    parts["device"] = {"name": "NVIDIA GB10", "capability": "12.1", "torch": "2"}
    parts["triton_compile"] = {"correct": True, "compiled": 1}
    return {"parts": {name: {"state": "done", **part, **changes.get(name, {})} for name, part in parts.items()}}


def node(releases=None):
    return {"state": {"deployment": {"release": "r", "units": {"vllm-serve": {}}}, "releases": releases or {}}}


CRASH = {"state": "crashed", "detail": "RuntimeError: Error Internal"}


@pytest.mark.parametrize(
    ("changes", "needing"),
    [
        ({}, []),
        ({"cutlass_fp8": CRASH}, ["r"]),
        ({"cutlass_fp8": {"error": None}}, ["r"]),
        ({"cutlass_fp8": CRASH, "bf16": CRASH}, []),
        ({"cutlass_fp8": CRASH, "fp8": {"error": 0.5}}, []),
        ({"cutlass_fp8": CRASH | {"detail": "CUDA out of memory"}}, []),
        ({"cutlass_fp8": {"state": "skipped", "detail": "it is off"}}, []),
    ],
)
def test_one_probe_in_which_only_cutlass_fails_calls_for_it(changes, needing):
    assert probe_report.needing_fallback({"a": node(), "b": node()}, {"a": probed(), "b": probed(**changes)}) == needing


def test_a_noted_probe_has_the_release_rebuilt_once(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "FP8_PROBE", tmp_path / "probe.json")
    site = install(tmp_path / "venv", LATE)
    plain, unwanted = ({"id": "r", "amended": apply(site, setting=setting)} for setting in ("auto", "no"))
    assert fp8_fallback.note_failed_probes(["r"], check_mode=True)
    assert not post_install.outdated(plain)
    assert [fp8_fallback.note_failed_probes(["r"]) for _ in range(2)] == [True, False]
    assert [post_install.outdated(each) for each in (plain, unwanted, plain | {"id": "other"})] == [True, False, False]
    rebuilt = {"id": "r", "amended": apply(site, **post_install.with_probe_result("r", {}))}
    assert not post_install.outdated(rebuilt)
    assert probe_report.needing_fallback({"a": node({"r": rebuilt}), "new": node()}, {}) == ["r"]
