import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import probe_report

HEALTHY = {
    "device": {"name": "NVIDIA GB10", "capability": "12.1", "torch": "2.14.0"},
    "nccl": {"correct": True, "gb_per_s": 20, "transports": ["IB"], "libraries": ["/x/libnccl.so"], "version": "2"},
    "bf16": {"error": 0.003},
    "fp8": {"error": 0.003},
    "cutlass_fp8": {"error": 0.003},
    "triton_compile": {"correct": True, "compiled": 1},
    "clock": {"mhz": 2400, "detail": "2400"},
}


def node(nodes="ab", running=(), gib=100, env=None, port=8000):
    units = {"ray-worker": {"env": env or {"NCCL_IB_HCA": "=x,y"}}}
    deployment = {"nodes": list(nodes), "engine": f"http://192.0.2.1:{port}", "api_port": port, "units": units}
    return {"host": {"memory_available": gib * 2**30}, "state": {"deployment": deployment, "running": list(running)}}


def result(**changes):
    return {"parts": {name: {"state": "done", **part, **changes.get(name, {})} for name, part in HEALTHY.items()}}


def problems(facts, results):
    found = [finding for finding in probe_report.findings(facts, results) if finding.status != "ok"]
    assert all(finding.remedy and finding.check == "gpu_probe" for finding in found)
    return found


def test_ranks_follow_the_deployment_and_avoid_its_port():
    found = probe_report.requests({"b": node(port=29502), "a": node(port=29502)})
    shared = {"world": 2, "address": "192.0.2.1", "port": 29503, "serving": False}
    assert found == {"a": {"rank": 0, **shared}, "b": {"rank": 1, **shared}}


@pytest.mark.parametrize("peer", [{}, {"b": node("ba")}])
def test_a_node_whose_peer_is_away_or_disagrees_runs_alone(peer):
    facts = {"a": node(), **peer}
    assert probe_report.requests(facts)["a"]["world"] == 1
    found = problems(facts, {"a": result(), "b": result()})[0]
    assert (found.status, "alone" in found.message) == ("unknown", True)


def test_one_serving_node_without_memory_holds_back_its_replica():
    facts = {"a": node(running=["vllm-serve"]), "b": node(running=["ray-worker"], gib=3), "c": node("c")}
    assert [name for name, request in probe_report.requests(facts).items() if request] == ["c"]
    found = problems(facts, {"c": result()})
    assert [(finding.status, "b has 3.0 GiB" in finding.message) for finding in found] == [("skipped", True)] * 2


def test_a_bare_node_is_skipped():
    facts = {"a": {"state": {"deployment": None}}}
    assert probe_report.requests(facts) == {"a": None}
    assert [finding.status for finding in problems(facts, {})] == ["skipped"]


@pytest.mark.parametrize(
    ("part", "change", "status", "words"),
    [
        ("bf16", {"error": 0.02}, "fail", "is wrong"),
        ("fp8", {"error": None}, "fail", "NaN"),
        ("cutlass_fp8", {"state": "crashed", "detail": "Error Internal"}, "fail", "Error Internal"),
        ("cutlass_fp8", {"state": "skipped", "detail": "it is off"}, "skipped", "it is off"),
        ("triton_compile", {"correct": False}, "fail", "wrong result"),
        ("triton_compile", {"compiled": 0}, "unknown", "nothing was compiled"),
        ("clock", {"mhz": 760}, "fail", "760 MHz"),
        ("clock", {"mhz": None, "detail": "[N/A]"}, "unknown", "[N/A]"),
        ("nccl", {"state": "hung", "detail": "no answer"}, "fail", "hung"),
        ("nccl", {"transports": ["Socket"]}, "fail", "fell back"),
        ("nccl", {"transports": []}, "unknown", "does not name"),
        ("nccl", {"gb_per_s": 13.9}, "warn", "20.5"),
        ("nccl", {"libraries": ["/a", "/b"]}, "warn", "several"),
    ],
)
def test_each_fault_is_one_finding_on_its_node(part, change, status, words):
    [found] = problems({"a": node(), "b": node()}, {"a": result(), "b": result(**{part: change})})
    assert (found.node, found.status) == ("b", status)
    assert words in found.message


def test_planned_tcp_only_warns():
    facts = dict.fromkeys("ab", node(env={"NCCL_IB_DISABLE": "1"}))
    found = problems(facts, dict.fromkeys("ab", result(nccl={"transports": ["Socket"]})))
    assert [finding.status for finding in found] == ["warn", "warn"]


def test_a_peer_without_a_gpu_takes_the_blame_for_the_all_reduce():
    results = {"a": result(nccl={"state": "hung"}), "b": {"parts": {"device": {"state": "no_gpu", "detail": "x"}}}}
    waited, cause = problems({"a": node(), "b": node()}, results)
    assert (waited.status, waited.message) == ("unknown", "The all-reduce could not run without b.")
    assert (cause.status, cause.message) == ("fail", "torch sees no GPU (x).")


def test_missing_results_are_unknown():
    cut = result()
    del cut["parts"]["clock"]
    for results in ({}, {"a": cut}):
        assert [finding.status for finding in problems({"a": node("a")}, results)] == ["unknown"]


def test_the_tests_on_a_gpu_can_judge_with_the_standard_library_alone():
    program = (
        "import plugins.module_utils._node.diagnostics.gpu_probe, plugins.plugin_utils._controller.reports.probe_report"
    )
    subprocess.run([sys.executable, "-SBEc", program], cwd=Path(__file__).parents[3], check=True)
