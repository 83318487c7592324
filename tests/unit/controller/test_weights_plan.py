"""Where weights come from, where they are kept, and which of them may go."""

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.models import store_plan, weights
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import weights_text

from tests.unit.controller.clusters import GIB, facts_of, failures, inventory, make


def from_the_hub(cluster):
    facts = facts_of(cluster)
    facts["spark1"]["sources"]["model"]["files"]["model.safetensors"]["hub"] = ["org/a", "c", "model.safetensors"]
    return facts


def cached(node, size=8 * GIB, linkable=True):
    node["state"]["caches"] = {"folders": ["/c"], "sizes": [size], "linkable": [size] * linkable, "crowded": []}


def origins(made):
    return {name: (node.jobs["model"]["model"]["from"] or {}).get("node") for name, node in made.nodes.items()}


def test_on_a_switch_each_node_passes_weights_on_to_two():
    found = origins(make(inventory(8, spark_topology="switch")))
    assert list(found.values()) == [None, *(f"spark{number}" for number in (1, 1, 2, 2, 3, 3, 4))]


def test_a_cache_far_from_the_head_travels_back_along_the_same_links():
    cluster = inventory(8, spark_topology="switch")
    facts = from_the_hub(cluster)
    cached(facts["spark8"])
    cached(facts["spark3"], size=7)
    made = make(cluster, facts)
    lenders = {
        name: [peer["node"] for peer in node.jobs["model"].get("lenders", ())] for name, node in made.nodes.items()
    }
    assert {name: found for name, found in lenders.items() if found} == {
        "spark1": ["spark2"],
        "spark2": ["spark4"],
        "spark4": ["spark8"],
    }
    assert made.nodes["spark8"].share["peers"] == [
        address.partition("/")[0] for address in made.nodes["spark4"].addresses
    ]


def test_a_cache_describes_the_model_only_if_the_hub_does_not():
    cluster = inventory()
    facts = from_the_hub(cluster)
    head = facts["spark1"]["sources"]
    facts["spark2"]["sources"]["cached"] = head["model"] | {"commit": "older"}
    assert make(cluster, facts).first.model["commit"] == "c" * 40
    head.update(model=None, model_error="No route.")
    made = make(cluster, facts)
    assert (made.first.model["commit"], failures(made)) == ("older", [])
    assert any("from spark2's cache" in str(each) and "No route." in str(each) for each in made.findings)


def test_an_unconfirmed_pin_yields_to_a_cache_of_its_commit_and_a_cache_changes_no_variable():
    cluster = inventory()
    facts = from_the_hub(cluster)
    head, worker = (facts[name]["sources"] for name in ("spark1", "spark2"))
    model = head["model"] = head["model"] | {"weight_bytes": 150 * 2**30}
    env = make(cluster, facts).first.nodes["spark1"].env
    head.update(model=None, model_error="No route.", begun=model)
    for commit, origin in (("older", "spark1's unfinished copy"), (model["commit"], "spark2's cache")):
        worker["cached"] = model | {"commit": commit}
        made = make(cluster, facts)
        assert any(f"{model['commit']} from {origin}" in str(each) for each in made.findings)
        assert made.first.nodes["spark1"].env == env


def held(name, size, **more):
    return {"digest": name, "intact": True, "size": size, "meta": {"name": name, "commit": None}, "shared": {}, **more}


@pytest.mark.parametrize(("linkable", "refused"), [(True, False), (False, True)])
def test_what_can_be_linked_needs_no_room_and_a_refusal_says_what_pruning_frees(linkable, refused):
    cluster = inventory(1)
    facts = from_the_hub(cluster)
    cached(facts["spark1"], linkable=linkable)
    facts["spark1"]["host"]["disks"]["models"] = {"mount": "/mnt/disk", "free": GIB}
    facts["spark1"]["state"]["artifacts"]["models"] = {"old": held("org/old", 30 * GIB)}
    found = failures(make(cluster, facts))
    assert ["`gb10 weights --prune` would free 30.0 GiB" in text for text in found] == [True] * refused


def with_history(*folders):
    cluster = inventory()
    facts = facts_of(cluster)
    documents = [{"model": {"path": f"/var/lib/gb10/models/{each}"}, "cluster": cluster.names} for each in folders]
    for node in facts.values():
        history = [{"id": str(n), "generation": 9 - n, "document": each} for n, each in enumerate(documents)]
        node["state"] |= {"deployment": documents[0], "running": ["vllm-serve"], "history": history}
        node["state"]["artifacts"]["models"] = {name: held(name, GIB) for name in (*folders, "model-1")}
    return cluster, facts


def reasons(cluster, facts):
    return {each.id: each.kept_because for each in weights.listing(cluster, facts)}


def test_each_model_is_kept_for_a_reason():
    assert reasons(*with_history("now", "before", "long ago")) == {
        "now": ["serves"],
        "before": ["a rollback returns to it"],
        "long ago": [],
        "model-1": ["the inventory names it"],
    }


def test_a_model_behind_the_owners_link_is_kept():
    cluster, facts = with_history("now", "before", "long ago")
    facts["spark2"]["state"]["artifacts"]["models"]["long ago"]["is_link"] = True
    assert reasons(cluster, facts)["long ago"] == ["it is a link of yours on spark2"]


def test_pruning_says_that_our_copy_went_and_what_stays():
    pruned = [{"model": "/their/folder", "revision": None}]
    report = {"pruned": pruned, "frees": {"spark1": GIB}, "other_files": {"spark1": ["/store/mine"], "spark2": []}}
    assert weights_text.outcome(report).splitlines() == [
        "Deleted our copy of /their/folder, which freed 1.0 GiB on spark1.",
        "Not ours, and left alone on spark1: /store/mine",
    ]


@pytest.mark.parametrize("moves", [False, True])
def test_a_move_names_what_it_leaves(moves):
    store = {"place": "/old", "moves": moves, "fault": "", "is_doubtful": False, "left_behind": "", "renamed_to": ""}
    node = {"state": {"store": store | {"other_files": [f"/old/{number}" for number in range(25)]}}}
    found = [each.message for each in store_plan.findings(inventory(), "spark1", node)]
    assert [message.endswith("/old/19 and 5 more.") for message in found] == [True] * moves


def test_a_record_that_not_all_nodes_have_keeps_one_more():
    cluster, facts = with_history("now", "before", "long ago")
    del facts["spark2"]["state"]["history"][0]
    assert reasons(cluster, facts)["long ago"] == ["a rollback returns to it"]


def test_nothing_is_unused_while_a_node_or_its_history_is_unread():
    cluster, facts = with_history("now", "before", "long ago")
    assert reasons(cluster, {"spark1": facts["spark1"]})["long ago"] == ["spark2 was not read, and may need it"]
    facts["spark2"]["state"]["damage"] = [{"path": "/var/lib/gb10/history.json", "fault": "", "mending": "rewritten"}]
    assert "is damaged on spark2" in reasons(cluster, facts)["long ago"][0]


@pytest.mark.parametrize(("going", "gain"), [("a", 3), ("ab", 3 + 10 + 5)])
def test_a_file_frees_its_room_with_its_last_name(going, gain):
    both, owners = {"1": [10, 2, 1]}, {"2": [100, 2, 1]}
    models = {"a": held("a", 113, shared=both | owners), "b": held("b", 15, shared=both)}
    assert weights.freed({"state": {"artifacts": {"models": models}}}, list(going)) == gain


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"spark_model_store": "weights"}, "must be the absolute path"),
        ({"spark_model_store": "/mnt/../"}, "must be the absolute path"),
        ({"spark_model_store": "/mnt/a\nb"}, "must be the absolute path"),
        ({"spark_model_store": "//var/lib/gb10/weights"}, "would clear /var/lib/gb10"),
        ({"spark_model_store": "/tmp"}, "would clear /tmp"),
        ({"spark_model_caches": [".cache"]}, "must be a folder's absolute path"),
        ({"spark_model_caches": ["/"]}, "must be a folder's absolute path"),
    ],
)
def test_places_that_cannot_work_are_refused(variables, words):
    with pytest.raises(Refusal, match=words):
        inventory(**variables)


@pytest.mark.parametrize(
    ("given", "meant"), [("/var/lib/gb10/models/", None), ("/mnt/My 100% Disk/", "/mnt/My 100% Disk")]
)
def test_a_store_as_people_write_it(given, meant):
    assert inventory(spark_model_store=given).store == meant
