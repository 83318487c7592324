import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import plan_text
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import release_checks
from clusters import CONFIG, apply_fabric, facts_of, failures, inventory, make

CABLE = {"spark1": 0, "spark2": 0}
RING = [CABLE, {"spark2": 1, "spark3": 0}, {"spark3": 1, "spark1": 1}]


def serving(cluster, links):
    """The facts of a cluster that has been set up."""
    facts = facts_of(cluster, links)
    made = make(cluster, facts)
    apply_fabric(facts, made)
    for name, node in made.first.nodes.items():
        facts[name]["state"].update(deployment=node.deployment, running=list(node.deployment["units"]))
        facts[name]["state"]["releases"][made.first.release] = {"lock_sha256": "same", "drifted": False}
    facts[cluster.head.name]["state"]["gateway_serves"] = True
    return facts


def carry_over(old, new):
    for name in old.keys() & new.keys():
        new[name].update(network=old[name]["network"], state=old[name]["state"])
    return new


def test_a_run_with_nothing_to_restart_announces_no_pause():
    assert not make(inventory(), serving(inventory(), [CABLE])).pauses


def test_growing_defers_netplan_on_the_serving_nodes():
    trio = inventory(3)
    made = make(trio, carry_over(serving(inventory(), [CABLE]), facts_of(trio, RING)))
    assert made.fabric_timing == {"spark1": "at_restart", "spark2": "at_restart", "spark3": "now"}
    assert "one restart" in plan_text.changes(made)[-1]


def test_moving_addresses_in_use_stops_the_model_first():
    made = make(inventory(spark_fabric_network="10.9.0.0"), serving(inventory(), [CABLE]))
    assert set(made.fabric_timing.values()) == {"after_stop"}
    assert "pause from now" in plan_text.changes(made)[-1]


def test_a_host_deleted_from_the_inventory_is_reported():
    made = make(inventory(), carry_over(serving(inventory(3), RING), facts_of(inventory(), [CABLE])))
    assert "spark3 was part of this cluster" in next(f.message for f in made.findings if f.check == "membership")
    assert made.departed == ["spark3"]
    assert make(inventory(), carry_over(serving(inventory(3), RING), facts_of(inventory(), [CABLE])), []).departed == []


def test_a_ring_meets_on_the_lan_and_routes_by_subnet():
    env = make(inventory(3)).first.nodes["spark3"].env
    assert (env["VLLM_HOST_IP"], env["NCCL_SOCKET_IFNAME"]) == ("203.0.113.3", "enP7s7")
    assert (env["NCCL_IB_SUBNET_AWARE_ROUTING"], env["NCCL_IB_MERGE_NICS"]) == ("1", "0")
    assert len(env["NCCL_IB_HCA"].split(",")) == 4
    assert "NCCL_ALGO" not in env


def test_a_ring_needs_an_nccl_that_can_route_in_it():
    old = {"spark_vllm_version": "0.31.0", "spark_nccl_ref": "v2.29.7-1"}
    assert failures(make(inventory(2, **old))) == []
    assert "in a ring" in failures(make(inventory(3, **old)))[0]
    built = {"kernels": {"problems": [], "warnings": [], "libraries": 1}, "differences": [], "lock_sha256": "x"}
    env = make(inventory(3)).first.nodes["spark1"].env
    for version, statuses in (("2.29.7", {"ok", "fail"}), ("2.30.7", {"ok"})):
        assert {f.status for f in release_checks.findings({"spark1": {**built, "nccl": version}}, env)} == statuses


def test_a_ring_of_four_runs_native_and_by_tensor_only():
    square = inventory(4, spark_topology="ring")
    node = make(square).first.nodes["spark3"]
    assert list(node.deployment["units"]) == ["vllm-serve"]
    assert {"--node-rank=2", "--headless", "--tensor-parallel-size=4"} <= set(node.argv)
    assert node.env["NCCL_ALGO"] == "Ring"
    assert failures(make(square, facts_of(square, config={**CONFIG, "num_attention_heads": 9})))


@pytest.mark.parametrize(("sizes", "refused"), [({"pp": 2}, False), ({"tp": 3}, True)])
def test_explicit_sizes_win_unless_they_are_impossible(sizes, refused):
    made = make(inventory(spark_vllm_args=sizes))
    assert bool(failures(made)) == refused
    assert refused or (made.first.split.tensor, made.first.split.pipeline) == (1, 2)


@pytest.mark.parametrize(
    ("node", "state", "words"),
    [
        ("spark1", {}, "Serving goes on while that is staged. Then it will pause"),
        ("spark1", {"gateway_serves": False}, "The cluster is not serving now."),
        ("spark2", {"running": []}, "The cluster is not serving now."),
        ("spark1", {"gateway_serves": None}, "Whatever still runs goes on"),
    ],
)
def test_serving_is_said_to_go_on_only_if_it_does(node, state, words):
    facts = serving(inventory(), [CABLE])
    facts[node]["state"].update(state)
    assert plan_text.changes(make(inventory(spark_vllm_args={"max-num-seqs": 3}), facts))[-1].startswith(words)
