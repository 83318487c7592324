import copy
import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.drift import package_drift
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, lock_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import drift_report

ARGV = ["/v/vllm", "serve", "/m/m1", "--port", "8000"]
DEPLOYMENT = {
    "release": "r1",
    "model": {"name": "a/b", "commit": "c1", "path": "/m/m1"},
    "units": {"vllm-serve": {"argv": ARGV}, "ray-head": {"argv": []}},
}
SOFTWARE = {
    "release": {
        "id": "r1",
        "lock_sha256": "1",
        "lock_intact": True,
        "error": "",
        "drift": {"packages": {"torch": "2.9+cu130"}, "differences": []},
    },
    "python": "3.12.3",
    "nccl": {"id": "n1", "inputs": {"gcc": "13"}, "intact": True, "library": "/n1", "linked": True},
    "boot_options": ["ro"],
    "firmware": {"enp1s0f0np0": "28.45"},
    "dgx_os": "7.4.0",
    "units": {"vllm-serve": {"argv": ARGV, "stored_argv": ARGV, "as_stored": True, "nccl_mapped": ["/n1"]}},
}


def cluster(count):
    inventory = loading.load({f"spark{n}": {"spark_node": n} for n in range(1, count + 1)})
    facts = json.loads(json.dumps(offline_facts.facts(inventory)))
    for name, node in plan.make(inventory, facts, lock_files.read_locks(inventory)).nodes.items():
        facts[name]["network"]["netplan"] = node.fabric_change["files"]["/etc/netplan/70-gb10-fabric.yaml"]
        for interface, address in node.interfaces.items():
            facts[name]["network"]["interfaces"][interface].update(addresses=[address], mtu=9000)
        facts[name]["state"]["deployment"] = copy.deepcopy(DEPLOYMENT)
        facts[name]["state"]["artifacts"]["models"] = {"m1": {"digest": "d", "intact": True}}
    return list(facts), facts, {name: copy.deepcopy(SOFTWARE) for name in facts}


def test_nodes_that_agree_give_one_ok():
    names, facts, software = cluster(3)
    report = drift_report.compare(FIRST, names, facts, software, dict.fromkeys(names, DEPLOYMENT))
    assert ([finding.status for finding in report.findings], report.rows) == (["ok"], [])


@pytest.mark.parametrize(
    ("where", "value", "item", "status"),
    [
        ("software/python", "3.12.4", "Python", "fail"),
        ("software/release/drift/packages/torch", "2.9+cpu", "package torch", "fail"),
        ("software/release/lock_intact", False, "release's folder", "fail"),
        ("software/nccl/inputs/gcc", "14", "NCCL's gcc", "warn"),
        ("software/units/vllm-serve/nccl_mapped", ["/n1 (deleted)"], "NCCL library", "fail"),
        ("software/units/vllm-serve/stored_argv", [*ARGV[:4], "1"], "arguments of vllm-serve", "warn"),
        ("software/boot_options", ["kho=off", "ro"], "boot option kho", "warn"),
        ("software/firmware/enp1s0f0np0", "28.1", "NIC firmware", "warn"),
        ("facts/host/gpu/driver", "1.2", "driver", "warn"),
        ("facts/state/deployment/model/commit", "c2", "model revision", "fail"),
        ("facts/state/artifacts/models/m1/intact", False, "model's files", "fail"),
    ],
)
def test_the_odd_node_out_is_named(where, value, item, status):
    names, facts, software = cluster(3)
    *parents, last = where.split("/")
    place = {"facts": facts["spark2"], "software": software["spark2"]}
    for key in parents:
        place = place[key]
    place[last] = value
    report = drift_report.compare(FIRST, names, facts, software, dict.fromkeys(names, DEPLOYMENT))
    assert [(row["item"], row["odd"]) for row in json.loads(json.dumps(report.rows))] == [(item, ["spark2"])]
    assert [(each.node, each.status, bool(each.remedy)) for each in report.findings] == [("spark2", status, True)]


def test_of_two_nodes_one_is_blamed_only_with_something_to_go_by():
    names, facts, software = cluster(2)
    facts["spark2"]["host"]["kernel"] = "7.0"
    next(each for each in facts["spark2"]["network"]["interfaces"].values() if each["mtu"] == 9000)["mtu"] = 1500
    found = software["spark2"]["release"]["drift"]
    found["packages"] = {"torch": "2.8", "six": "1"}
    found["differences"] = package_drift.compare(found["packages"], {"torch": "2.9+cu130"}, "the lock")
    found["differences"].append({"kind": "edited", "package": "torch", "message": "m", "files": ["x.py"], "count": 1})
    report = drift_report.compare(FIRST, names, facts, software, {})
    blamed = {key: ["spark2"] for key in ["package six", "package torch", "files of torch", "fabric MTU"]}
    assert {row["item"]: row["odd"] for row in report.rows} == {**blamed, "kernel": []}
    assert [line.split()[0] for line in report.table().splitlines() if line.endswith("they differ")] == ["kernel"]


@pytest.mark.parametrize("reached", [0, 1])
def test_an_unreachable_node_is_unknown(reached):
    names, facts, software = cluster(2)
    facts, software = ({name: each[name] for name in names[:reached]} for each in (facts, software))
    report = drift_report.compare(FIRST, names, facts, software, {})
    assert [(each.node, each.status) for each in report.findings] == [(name, "unknown") for name in names[reached:]]
    assert "unknown" in report.table()
