import json

import pytest
import yaml
from clusters import GIB, apply_fabric, facts_of, failures, inventory, make


def test_a_pair_gets_nvidias_addresses_and_roce_on_both_halves():
    made = make(inventory())
    assert failures(made) == []
    assert made.nodes["spark2"].addresses == ["192.168.100.11/24", "192.168.101.11/24"]
    env = made.first.nodes["spark2"].env
    assert env["NCCL_IB_HCA"] == "=rocep1s0f1,roceP2p1s0f1"
    assert env["NCCL_SOCKET_IFNAME"] == env["GLOO_SOCKET_IFNAME"] == "enp1s0f1np1"
    assert not {"NCCL_IB_DISABLE", "NCCL_P2P_DISABLE", "NCCL_IB_GID_INDEX"} & env.keys()
    argv = made.first.nodes["spark1"].argv
    assert {"--gpu-memory-utilization=0.75", "--tensor-parallel-size=2"} <= set(argv)
    assert "--enforce-eager" not in argv


def test_the_memory_fraction_cannot_be_dropped():
    made = make(inventory(spark_vllm_args={"gpu-memory-utilization": None}))
    assert "--gpu-memory-utilization=0.75" in made.first.nodes["spark1"].argv


def test_each_node_uses_its_own_cabled_port():
    cluster = inventory()
    made = make(cluster, facts_of(cluster, [{"spark1": 1, "spark2": 0}]))
    assert made.first.nodes["spark2"].env["NCCL_IB_HCA"] == "=rocep1s0f0,roceP2p1s0f0"
    text = made.nodes["spark1"].fabric_change["files"]["/etc/netplan/70-gb10-fabric.yaml"]
    ethernets = yaml.safe_load(text)["network"]["ethernets"]
    assert list(ethernets) == ["enp1s0f1np1", "enP2p1s0f1np1"]


def test_one_node_without_rdma_puts_all_on_tcp_with_a_warning():
    cluster = inventory()
    facts = facts_of(cluster)
    facts["spark2"]["network"]["interfaces"]["enp1s0f1np1"]["rdma"] = None
    made = make(cluster, facts)
    assert [node.env["NCCL_IB_DISABLE"] for node in made.first.nodes.values()] == ["1", "1"]
    assert [finding.status for finding in made.findings if "falls back to TCP" in finding.message] == ["warn"]


def test_netplan_runs_only_on_a_real_change():
    cluster = inventory()
    facts = facts_of(cluster)
    apply_fabric(facts, make(cluster, facts))
    assert not make(cluster, facts).changes_fabric
    facts["spark2"]["network"]["interfaces"]["enP2p1s0f1np1"]["mtu"] = 1500
    assert [bool(node.fabric_change) for node in make(cluster, facts).nodes.values()] == [False, True]
    facts["spark2"]["state"]["running"] = ["ray-worker"]
    assert "netplan would break" in failures(make(cluster, facts, ["fabric"]))[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"default_interfaces": ["enp1s0f1np1"]}, "carries the default route"),
        ({"ssh_address": "169.254.3.4"}, "carries this SSH connection"),
        ({"routes": [{"network": "192.168.0.0/16", "interface": "wg0"}]}, "overlaps 192.168.0.0/16 on wg0"),
    ],
)
def test_the_owners_network_is_protected(change, words):
    cluster = inventory()
    facts = facts_of(cluster)
    facts["spark2"]["network"]["interfaces"]["enp1s0f1np1"]["addresses"] = ["169.254.3.4/16"]
    facts["spark2"]["network"].update(change)
    assert words in failures(make(cluster, facts))[0]


def test_ssh_over_the_fabric_forbids_only_the_loss_of_its_address():
    cluster = inventory()
    facts = facts_of(cluster)
    apply_fabric(facts, make(cluster, facts))
    facts["spark1"]["network"]["ssh_address"] = "192.168.100.10"
    facts["spark1"]["network"]["interfaces"]["enP2p1s0f0np0"]["mtu"] = 1500
    made = make(cluster, facts)
    assert (failures(made), made.changes_fabric, made.url) == ([], True, "http://203.0.113.1:8000/v1")
    assert "enp1s0f0np0 carries this SSH" in failures(make(inventory(spark_fabric_network="10.9.0.0"), facts))[0]
    recabled = facts_of(cluster, [{"spark1": 1, "spark2": 1}])
    facts["spark1"]["heard"], facts["spark2"]["heard"] = recabled["spark1"]["heard"], recabled["spark2"]["heard"]
    assert "enp1s0f0np0 carries this SSH" in failures(make(cluster, facts))[0]


def test_without_a_default_route_the_endpoint_is_still_on_the_lan():
    cluster = inventory()
    facts = facts_of(cluster)
    apply_fabric(facts, make(cluster, facts))
    facts["spark1"]["network"].update(ssh_address="192.168.100.10", default_interfaces=[])
    assert make(cluster, facts).url == "http://203.0.113.1:8000/v1"


def test_a_netplan_fault_forbids_only_a_change():
    cluster = inventory()
    facts = facts_of(cluster)
    facts["spark2"]["network"]["netplan_fault"] = "/etc/netplan/50-usb.yaml: usb: no matching by driver"
    made = make(cluster, facts)
    assert "spark2: netplan rejects the configuration. /etc/netplan/50-usb.yaml" in failures(made)[0]
    apply_fabric(facts, made)
    assert [found.status for found in make(cluster, facts).findings if "50-usb" in found.message] == ["warn"]


def test_all_problems_come_together_and_can_be_waived_by_name():
    def broken(cluster):
        facts = facts_of(cluster, links=[], weights=400 * GIB)
        facts["spark1"]["host"].update(nvcc=None, memory_available=GIB)
        facts["spark2"]["host"]["gpu"]["driver"] = "570.1"
        for disk in facts["spark1"]["host"]["disks"].values():
            disk["free"] = GIB
        return {finding.check: cluster.waived(finding).status for finding in make(cluster, facts).findings}

    assert broken(inventory()) == dict.fromkeys(("cuda", "driver", "cabling", "model_fit", "disk", "memory"), "fail")
    assert broken(inventory(spark_skip_checks=["driver"]))["driver"] == "skipped"


def test_only_the_head_downloads():
    made = make(inventory())
    for job, step in (("model", "model"), ("release", "packages"), ("nccl", "source")):
        assert made.nodes["spark1"].jobs[job][step]["from"] is None
        assert made.nodes["spark2"].jobs[job][step]["from"]["addresses"] == ["192.168.100.10", "192.168.101.10"]
    assert made.nodes["spark2"].share == {"addresses": [], "peers": []}


def test_the_shipped_lock_serves_the_default_and_guides_a_resolution():
    assert "\nvllm==0.34.0" in make(inventory()).nodes["spark1"].jobs["release"]["lock"]
    extended = make(inventory(spark_extra_packages=["six"])).nodes["spark1"].jobs["release"]
    assert extended["lock"] is None
    assert "\nvllm==0.34.0" in extended["resolve"]["prefer"]


def test_a_release_is_named_after_its_inputs_alone():
    def release(**variables):
        return make(inventory(**variables)).first.release

    inputs = [
        {},
        {"spark_vllm_version": "0.33.0"},
        {"spark_extra_packages": ["six"]},
        {"spark_nccl_source": "wheel"},
        {"spark_nccl_ref": "v2.31.0-1"},
        {"spark_nccl_make_args": {"DEBUG": 1}},
    ]
    assert len({release(**variables) for variables in inputs}) == len(inputs)
    assert (
        release(spark_nccl_jobs=2, spark_package_index="https://mirror.example/simple", spark_model="a/b") == release()
    )


def test_an_nccl_older_than_torchs_pin_is_refused_before_any_change():
    assert "older than 2.30.7" in failures(make(inventory(spark_nccl_ref="v2.28.9-1")))[0]


def test_no_secret_enters_the_plan():
    cluster = inventory(
        spark_api_key="secret-1",
        spark_hf_token="secret-2",
        spark_env={"WANDB_API_KEY": "secret-3", "VLLM_MAX_TOKENS_PER_EXPERT": "9"},
        spark_download_env={"https_proxy": "http://me:secret-4@proxy.example"},
        spark_package_extra_indexes=["https://me:secret-5@index.example/simple"],
        spark_nccl_repo="https://me:secret-6@git.example/nccl",
    )
    made = make(cluster)
    assert "secret-" not in json.dumps(made.as_json())
    assert made.first.nodes["spark1"].env["VLLM_MAX_TOKENS_PER_EXPERT"] == "********"
