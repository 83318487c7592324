"""What a run says before a change that could not be undone, and when it takes a record from the peers."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import mending
from clusters import apply_fabric, facts_of, inventory, make

CLUSTER = inventory()


@pytest.fixture
def facts():
    """A serving pair with one accepted deployment."""
    found = facts_of(CLUSTER)
    made = make(CLUSTER, found)
    apply_fabric(found, made)
    for name, node in made.first.nodes.items():
        record = {"id": "a", "generation": 1, "document": node.deployment, "obstacle": "", "is_present": True}
        found[name]["state"] |= {"deployment": node.deployment, "running": list(node.deployment["units"])}
        found[name]["state"] |= {"history": [record], "damage": []}
    return found


def spoil(node, path, mending):
    node["state"]["damage"].append({"path": str(path), "fault": "it is empty", "mending": mending})
    if path == paths.HISTORY:
        node["state"]["history"] = []


def said(facts, check):
    return [str(each) for each in mending.findings(CLUSTER, facts, make(CLUSTER, facts)) if each.check == check]


def test_a_lost_history_comes_from_the_peers(facts):
    spoil(facts["spark2"], paths.HISTORY, "rewritten")
    (restored,) = mending.recalled(CLUSTER, facts)["spark2"]
    assert (restored["record"]["id"], restored["record"]["generation"], said(facts, "rollback")) == ("a", 1, [])


@pytest.mark.parametrize("doubt", ["a change has begun", "another release", "the peer has moved on"])
def test_what_may_never_have_been_accepted_is_not_recorded_as_that(facts, doubt):
    state = facts["spark2"]["state"]
    spoil(facts["spark2"], paths.HISTORY, "rewritten")
    state["attempt"] = "change" if doubt == "a change has begun" else None
    state["deployment"] = state["deployment"] | ({"release": "other"} if doubt == "another release" else {})
    facts["spark1"]["state"]["history"][0]["is_present"] = doubt != "the peer has moved on"
    assert mending.recalled(CLUSTER, facts) == {"spark1": [], "spark2": []}
    assert "no way back: the history of spark2 is lost" in said(facts, "rollback")[0]


def test_damaged_weights_bar_the_way_back_only_from_another_model(facts):
    folder = facts["spark2"]["state"]["deployment"]["model"]["path"]
    spoil(facts["spark2"], f"{folder}/model.safetensors", "staged")
    facts["spark1"]["state"]["history"][0] |= {"obstacle": f"the weights in {folder} are gone", "lacks": folder}
    assert said(facts, "rollback") == []
    facts["spark1"]["sources"]["model"]["id"] = "model-2"
    assert f"are gone; spark2: {folder}/model.safetensors is damaged" in said(facts, "rollback")[0]


def test_a_lost_network_backup_refuses_only_a_change_of_the_fabric(facts):
    spoil(facts["spark1"], paths.NETWORK_BACKUP, "lost")
    for netplan, status in ((facts["spark1"]["network"]["netplan"], "warn"), (None, "fail")):
        facts["spark1"]["network"]["netplan"] = netplan
        assert [each.status for each in mending.findings(CLUSTER, facts, make(CLUSTER, facts))] == [status]
