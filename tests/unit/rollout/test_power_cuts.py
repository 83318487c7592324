"""Everything loses its power during a change. The simulation itself checks that nothing unproved ever gets requests."""

import os
from contextlib import suppress
from itertools import count

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import Cluster, Killed


@pytest.fixture(scope="module")
def served(folder):
    def cluster(*versions, nodes=2, size=2):
        made = Cluster(nodes, folder)
        for version in versions:
            assert made.run(version, size)["ok"]
        return made

    return cluster


def every_cut(make, version, size):
    """Yield a new cluster for each call of a run, which has lost its power at that call."""
    installed = make().saved()
    for at in count():
        cluster = installed()
        cluster.last_first = at % 2 == 1
        try:
            cluster.run(version, size, "cut", at)
        except Killed:
            yield cluster
        else:
            return


def cut_at(served, step, version, *before, **shape):
    rehearsal = served(*before, **shape)
    rehearsal.run(version, shape.get("size", 2))
    cluster = served(*before, **shape)
    with pytest.raises(Killed):
        cluster.run(version, shape.get("size", 2), "cut", [call[0] for call in rehearsal.calls].index(step))
    return cluster


def starts(cluster):
    return [node.starts for node in cluster.nodes.values()]


@pytest.mark.parametrize(("version", "size"), [("2", 2), ("2", 1), ("bad", 2), ("bad", 1)])
def test_without_a_controller_every_cut_ends_on_one_accepted_deployment(served, version, size):
    ends = set()
    for cluster in every_cut(lambda: served("0", "1", size=size), version, size):
        switched = {node.document["version"] for node in cluster.nodes.values()} == {"2"}
        now, before = ("2", "1") if switched else ("1", "0")
        assert (cluster.alone() or ["ended"])[0] == "ended"
        assert cluster.serves(now, size), cluster.calls
        assert not any(node.attempt for node in cluster.nodes.values())
        started = starts(cluster)
        assert cluster.run(now, size)["ok"]
        assert starts(cluster) == started
        assert not any(map(cluster.note, cluster.nodes))
        assert cluster.run()["after"]["vllm"] == before
        ends.add(now)
    assert ends == {"1", version} - {"bad"}


@pytest.mark.parametrize("version", ["2", "bad"])
def test_with_a_controller_the_next_run_ends_the_change(served, version):
    for cluster in every_cut(lambda: served("1"), version, 2):
        assert cluster.run(version, 2)["ok"] == (version == "2")
        assert cluster.serves("2" if version == "2" else "1", 2)
        assert cluster.alone() is None


def test_a_cut_rollback_is_finished_or_undone(served):
    for cluster in every_cut(lambda: served("1", "2"), None, None):
        switched = {node.document["version"] for node in cluster.nodes.values()} == {"1"}
        cluster.alone()
        assert cluster.serves("1" if switched else "2", 2)
        assert cluster.run()["after"]["vllm"] == ("2" if switched else "1")


@pytest.mark.parametrize(("version", "serving"), [("2", "2"), ("bad", "1")])
def test_the_watchdog_s_own_work_can_be_cut_anywhere(served, version, serving):
    for at in count():
        cluster = cut_at(served, "prove", version, "1")
        with suppress(Killed):
            cluster.alone("cut", at)
            break
        assert cluster.alone()[0] == "ended"
        assert cluster.serves(serving, 2)
    assert at > 4


def test_a_release_that_is_loading_is_proved_without_another_restart(served):
    cluster = cut_at(served, "prove", "2", "1")
    assert cluster.answering() == []
    assert cluster.alone() == ("ended", "The watchdog has proved vLLM 2 with m (release 2) and given it requests.")
    assert starts(cluster) == [2, 2]


def test_a_first_install_serves_only_if_it_passes(served):
    cluster = cut_at(served, "prove", "1")
    assert cluster.alone()[0] == "ended"
    assert cluster.serves("1", 2)
    cluster = cut_at(served, "prove", "bad")
    state, text = cluster.alone()
    assert (state, cluster.answering()) == ("gave_up", [])
    assert "no earlier deployment to return to. The new deployment failed on" in text


def test_a_first_install_that_its_run_refused_is_not_tried_again(served):
    cluster = served()
    assert not cluster.run("bad", 2)["ok"]
    assert cluster.alone() is None


def test_the_other_replicas_serve_while_the_watchdog_returns_one(served):
    cluster = cut_at(served, "prove", "bad", "1", nodes=4)
    cluster.alone()
    assert (cluster.fewest, cluster.serves("1", 2), sorted(starts(cluster))) == (1, True, [1, 1, 3, 3])


@pytest.mark.parametrize(("version", "serving"), [("2", "2"), ("bad", "1")])
def test_what_a_ray_role_changes_gets_no_requests_before_a_proof(served, version, serving):
    cluster = served("1")
    assert cluster.run(version, 2, units=["ray-worker"])["ok"]
    assert cluster.answering() == []
    cluster.alone()
    assert cluster.serves(serving, 2)


def test_a_run_that_slept_past_its_lock_does_not_switch_what_another_has_admitted(served):
    cluster = served("1")
    first_switch = [call[0] for call in cluster.calls].index("switch") + 2  # after a baseline and a drain
    assert not cluster.run("bad", 2, lambda: cluster.run("2", 2), first_switch)["ok"]
    assert cluster.serves("2", 2)


SIZES = st.sampled_from([1, 2, 4])
FAULTS = st.sampled_from(["cut", "kill", "lost"])
RUNS = st.tuples(st.sampled_from(["1", "2", "bad", None]), SIZES, FAULTS, st.integers(0, 50))


@settings(max_examples=int(os.environ.get("EXAMPLES", 30)))
@given(SIZES, st.lists(st.tuples(RUNS, st.integers(0, 30), st.booleans()), min_size=1, max_size=3))
def test_after_any_series_of_cuts_the_cluster_serves_by_itself(served, size, events):
    cluster = served("1", nodes=4, size=size)
    for run, watchdog_cut_at, cluster.last_first in events:
        with suppress(Killed, Refusal):
            cluster.run(*run)
        with suppress(Killed):
            cluster.alone("cut", watchdog_cut_at)
    cluster.alone()
    assert any(cluster.serves(version, size) for version in ("1", "2") for size in (1, 2, 4))
    assert cluster.run("3", 2)["ok"]
