"""A node is away or lent: what does not use it changes, whatever befalls the run, and one run completes the rest."""

from contextlib import suppress
from functools import cache
from itertools import count

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import Cluster, Entry, Killed, documents, slot_of

NODES = {"chat": ("spark1", "spark2"), "coder": ("spark1", "spark2"), "embed": ("spark3",), "small": ()}
FAULTS = ["kill", "cut", "lost", "error"]


def team(version, large="chat"):
    """Two large models that take turns on two nodes, one on the third, and a small one with a replica on each."""
    entries = {name: Entry(version, nodes, serves=name == large) for name, nodes in NODES.items()}
    return entries | {"embed": Entry(version, NODES["embed"]), "small": Entry(version, size=1, memory=0.1)}


@pytest.fixture(scope="module")
def trio(folder):
    @cache
    def installed():
        cluster = Cluster(3, folder)
        assert cluster.up(team("1"))["ok"]
        return cluster.saved()

    return lambda: installed()()


def struck_at_each_call(make, run):
    for at in count():
        cluster = make()
        cluster.last_first = at % 2 == 1
        with suppress(Killed, Refusal):
            run(cluster, at)
        if len(cluster.calls) <= at:
            return
        yield cluster


def completes(cluster, entries):
    """See that one run with all nodes gives each what the inventory says, and that the next has nothing to do."""
    cluster.away = cluster.lent = ()
    assert cluster.up(entries)["ok"]
    for name, entry in entries.items():
        wanted, slot = documents(entry, cluster.names) if entry.serves else {}, slot_of(name)
        assert {node: rank.document for node, rank in cluster.ranks[slot].items() if rank.enabled} == wanted
        assert sorted(cluster.answering(slot)) == [node for node in wanted if wanted[node]["leads"]]
    assert cluster.up(entries)["ok"]
    assert ({call[0] for call in cluster.calls} <= {"survey", "prove"}, cluster.swap_note()) == (True, None)


def versions(cluster, model):
    return [rank.document.get("version") if rank.enabled else None for rank in cluster.ranks[slot_of(model)].values()]


def test_the_other_models_change_and_are_not_restarted_when_the_node_is_back(trio):
    (cluster := trio()).away = ("spark3",)
    assert cluster.up(team("2"))["ok"] and cluster.up(team("2", "coder"))["ok"]
    assert [versions(cluster, name) for name in ("chat", "coder", "small")] == [[None] * 3, ["2", "2", None], ["1"] * 3]
    completes(cluster, team("2", "coder"))
    assert cluster.ranks["coder"]["spark1"].starts == 1


@pytest.mark.parametrize(
    "wanted", [team("2"), team("2", "coder"), team("bad", "coder")], ids=["upgrade", "swap", "failure"]
)
def test_a_node_goes_away_at_each_step_and_the_next_run_goes_on_without_it(trio, wanted):
    lost = set()
    for cluster in struck_at_each_call(trio, lambda cluster, at: cluster.up(wanted, "lost", at)):
        if cluster.lost != {cluster.head}:  # without the only gateway no model changes
            lost |= cluster.lost
            cluster.away = tuple(cluster.lost)
            assert cluster.up(team("3", "coder"))["ok"]
            model = "coder" if "spark3" in cluster.away else "embed"
            assert {*versions(cluster, model)} == {"3", None} and cluster.answering(model)
        completes(cluster, team("3", "coder"))
    assert lost == {"spark2", "spark3"}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("version", ["2", "bad"])
def test_the_watchdog_ends_a_run_that_went_on_without_a_node_and_does_not_need_that_node(trio, fault, version):
    def without_a_node():
        (cluster := trio()).away = ("spark3",)
        return cluster

    for cluster in struck_at_each_call(
        without_a_node, lambda cluster, at: cluster.up(team(version, "coder"), fault, at)
    ):
        cluster.alone()
        assert len(cluster.answering("") + cluster.answering("coder")) == 1
        completes(cluster, team("2", "coder"))


def test_a_model_moves_off_a_node_that_is_away(trio):
    (cluster := trio()).away = ("spark3",)
    moved = team("1") | {"embed": Entry("1", ("spark2",), memory=0.1)}
    assert cluster.up(moved)["ok"] and list(cluster.gateway["embed"]) == ["spark2"]
    completes(cluster, moved)


def test_what_a_new_model_replaces_serves_until_that_can_start(trio):
    (cluster := trio()).away = ("spark3",)
    wanted = {"whole": Entry("1")}
    assert cluster.up(wanted)["ok"]
    assert cluster.answering() == ["spark1"]
    completes(cluster, wanted)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("node", ["spark1", "spark2", "spark3"])
def test_lending_stops_only_what_uses_the_node_and_can_be_repeated(trio, node, fault):
    for cluster in struck_at_each_call(trio, lambda cluster, at: cluster.lend(node, fault, at)):
        cluster.lend(node)
        assert not any(ranks[node].enabled for ranks in cluster.ranks.values())
        assert cluster.up(team("2"))["ok"]
        assert versions(cluster, "small") == [None if name == node else "2" for name in cluster.names]
        assert (bool(cluster.answering()), bool(cluster.answering("embed"))) == (node == "spark3", node != "spark3")
        completes(cluster, team("2"))


@pytest.mark.parametrize(
    ("size", "node", "left"), [(1, "spark2", "1 - 1 1"), (2, "spark4", "1 1 - -"), (2, "spark1", "- - 1 1")]
)
def test_the_other_replicas_are_upgraded_and_rolled_back_and_a_reclaim_is_no_change(folder, size, node, left):
    def running():
        return " ".join(version or "-" for version in versions(cluster, "chat"))

    cluster = Cluster(4, folder)
    cluster.run("1", size)
    cluster.lend(node)
    assert (cluster.run("2", size)["ok"], running()) == (True, left.replace("1", "2"))
    reclaim = cluster.saved()
    assert (cluster.run()["ok"], running()) == (True, left)
    reclaim()
    assert (cluster.run("2", size)["ok"], running()) == (True, "2 2 2 2")
    assert (cluster.run()["ok"], running()) == (True, "1 1 1 1")


def test_a_rollback_that_needs_the_node_is_refused(folder):
    cluster = Cluster(3, folder)
    for version in "12":
        cluster.run(version, 1)
    cluster.away = ("spark3",)
    with pytest.raises(Refusal, match="needs spark3"):
        cluster.run()
    assert versions(cluster, "chat") == ["2"] * 3


RUN = st.tuples(
    st.sampled_from([(), ("spark2",), ("spark3",), ("spark2", "spark3")]),
    st.sampled_from(["1", "2", "bad"]),
    st.sampled_from(["chat", "coder"]),
    st.sampled_from([None, *FAULTS]),
    st.integers(0, 120),
)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(runs=st.lists(RUN, min_size=1, max_size=4))
def test_after_any_series_of_absences_and_faults_one_run_completes_all(trio, runs):
    cluster = trio()
    for cluster.away, version, large, fault, at in runs:
        with suppress(Killed):
            cluster.up(team(version, large), fault, at)
    completes(cluster, team("2", "coder"))
