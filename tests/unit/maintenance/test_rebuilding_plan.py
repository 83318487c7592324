"""Which models an update builds again for a new Python or CUDA, and which node does what."""

import json
from dataclasses import asdict

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine.deployment import FullDeployment
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import lock_files, secrets
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.maintenance import groups, rebuilding

from tests.unit.controller.clusters import facts_of, inventory, make

PYTHON, CUDA = {"python": "3.14"}, {"nvcc": "13.1.80"}
HELD = {"digest": "d", "intact": True, "size": 1, "meta": {"lock_sha256": "l"}}
ALONE = {"spark_nodes_per_replica": 1}


def serving(count=2, **variables):
    cluster = inventory(count, **ALONE, **variables)
    facts = facts_of(cluster)
    made = make(cluster, facts)
    for name, rank in made.first.nodes.items():
        built_with = {key: facts[name]["host"][key] for key in ("python", "nvcc")}
        entry = {"id": "a", "generation": 1, "document": rank.deployment, "obstacle": "", "is_present": True}
        state = {"deployment": rank.deployment, "running": list(rank.deployment["units"])}
        facts[name]["state"] |= state | {"history": [entry | {"built_with": built_with}]}
        hold(facts[name], made.nodes[name].jobs["nccl"]["source"], made.nodes[name].jobs["release"]["packages"])
    return cluster, facts


def hold(node, *folders):
    for folder in folders:
        node["state"]["artifacts"][folder["kind"]][folder["id"]] = HELD


def update(facts, change, *names):
    for name in names:
        facts[name]["host"] |= change
        facts[name]["state"] |= {"running": [], "attempt": "maintenance"}


def needed(cluster, facts, *nodes):
    return rebuilding.needed(cluster, facts, lock_files.read_locks(cluster), nodes, [""])


def jobs(cluster, facts, *nodes):
    rebuild = rebuilding.stage(cluster, facts, lock_files.read_locks(cluster), nodes, needed(cluster, facts, *nodes))
    return {name: node["jobs"] for name, node in rebuild.nodes.items()}


def planned(cluster, facts):
    standings = {name: {"needs_reboot": True, "has_rebooted": False, "simulation": None} for name in facts}
    return [asdict(group) for group in groups.plan("update", cluster, facts, standings, None)]


def edited(cluster, facts):
    return bool(rebuilding.edited(cluster, facts, lock_files.read_locks(cluster), planned(cluster, facts)))


@pytest.mark.parametrize(
    ("variables", "change", "rebuilds"),
    [
        ({}, PYTHON, True),
        ({}, CUDA, True),
        ({}, {"nvcc": "13.0.96"}, False),
        ({"spark_nccl_source": "wheel"}, CUDA, False),
        ({"spark_nccl_source": "wheel", "spark_vllm_source": {"ref": "main"}}, CUDA, True),
        ({"spark_runtime": "container", "spark_image": "lab/vllm:1"}, PYTHON | CUDA, False),
    ],
)
def test_a_release_is_built_again_only_if_it_rests_on_what_has_changed(variables, change, rebuilds):
    cluster = inventory(2, **variables)
    facts = facts_of(cluster)
    for name, rank in make(cluster, facts).first.nodes.items():
        facts[name]["state"]["history"] = [{"id": "a", "generation": 1, "document": rank.deployment}]
    update(facts, change, *facts)
    assert bool(needed(cluster, facts, *facts)) == rebuilds


@pytest.mark.parametrize("change", [PYTHON, CUDA])
def test_the_deployment_on_the_new_release_is_the_one_that_a_later_run_plans(change):
    cluster, facts = serving()
    before = FullDeployment(facts["spark2"]["state"]["deployment"], {}, {})
    update(facts, change, *facts)
    after = before.on(rebuilding.by_slot(needed(cluster, facts, "spark2"))[""])
    assert before.document != after.document == make(cluster, facts).first.nodes["spark2"].deployment


def test_for_a_new_cuda_only_updated_nodes_compile_and_later_ones_copy():
    cluster, facts = serving()
    update(facts, CUDA, "spark2")
    first = jobs(cluster, facts, "spark2")
    assert (first["spark1"], first["spark2"]["nccl"]["build"]["from"]) == ({}, None)
    hold(facts["spark2"], first["spark2"]["nccl"]["build"])
    update(facts, CUDA, "spark1")
    assert jobs(cluster, facts, "spark1")["spark1"]["nccl"]["build"]["from"]["node"] == "spark2"


def test_for_a_new_python_an_updated_node_resolves_once_and_the_others_only_copy():
    cluster, facts = serving(4, spark_topology="ring")
    update(facts, PYTHON, "spark3")
    releases = {name: found["release"] for name, found in jobs(cluster, facts, "spark3").items()}
    assert [name for name, job in releases.items() if job["install"]] == ["spark3"]
    assert [name for name, job in releases.items() if not job["packages"]["from"]] == ["spark3"]
    assert (len(releases), bool(releases["spark3"]["resolve"])) == (4, True)


def test_nccls_source_is_not_awaited_from_a_node_that_builds_nothing():
    cluster, facts = serving(4, spark_topology="ring")
    for name in ("spark2", "spark3", "spark4"):
        facts[name]["state"]["artifacts"]["sources"] = {}
    update(facts, CUDA, "spark2", "spark3")
    assert jobs(cluster, facts, "spark2")["spark2"]["nccl"]["source"]["from"]["node"] == "spark1"
    assert jobs(cluster, facts, "spark3")["spark3"]["nccl"]["source"]["from"] is None


@pytest.mark.parametrize("node", ["spark1", "spark2"])
@pytest.mark.parametrize(
    ("coming", "free", "needs"),
    [(CUDA, 14, "15.0 GiB"), (CUDA, 15, None), (PYTHON, 16, "17.0 GiB"), (PYTHON, 17, None), ({}, 0, None)],
)
def test_a_disk_without_room_for_the_rebuild_is_found_before_the_update(node, coming, free, needs):
    cluster, facts = serving()
    for name, rank in make(cluster, facts).nodes.items():
        hold(facts[name], rank.jobs["nccl"]["build"])
    for disk in facts[node]["host"]["disks"].values():
        disk["free"] = free * 2**30
    locks, everywhere = lock_files.read_locks(cluster), dict.fromkeys(facts, coming)
    found = rebuilding.disk_findings(cluster, facts, locks, planned(cluster, facts), everywhere)
    assert [(each.node, f"needs {needs}" in each.message) for each in found] == [(node, True)] * bool(needs)


def test_an_edit_counts_as_one_unless_it_mends_a_rebuild_that_failed():
    cluster, facts = serving()
    other = inventory(2, **ALONE, spark_vllm_version="0.99.0")
    assert (edited(cluster, facts), edited(other, facts)) == (False, True)
    facts["spark2"]["host"] |= CUDA  # by hand
    assert (edited(cluster, facts), edited(other, facts)) == (False, True)
    update(facts, {}, "spark1")  # a run was cut off before it changed anything
    assert edited(other, facts)
    update(facts, CUDA, "spark2")
    assert not edited(other, facts)


def test_a_node_that_downloads_only_releases_does_not_get_the_hubs_token():
    cluster = inventory(spark_hf_token="hf_one", spark_download_env={"HF_TOKEN": "hf_two", "https_proxy": "http://p"})
    given = json.dumps(secrets.downloads(cluster, weights=False))
    assert ("hf_one" in given, "hf_two" in given, "http://p" in given) == (False, False, True)
