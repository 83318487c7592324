import os
from contextlib import suppress

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import Cluster, Killed

SIZES = st.sampled_from([1, 2, 4])
RUNS = st.tuples(
    st.sampled_from(["1", "2", "bad", None]),
    SIZES,
    st.sampled_from(["kill", "cut", "error", "lost"]),
    st.integers(0, 55),
)


@pytest.fixture(scope="module")
def fresh(folder):
    def cluster(size):
        made = Cluster(4, folder)
        assert made.run("1", size)["ok"]
        return made

    return cluster


@settings(max_examples=int(os.environ.get("EXAMPLES", 60)))
@given(SIZES, st.lists(RUNS, min_size=1, max_size=4), SIZES)
def test_whatever_befalls_earlier_runs_no_ranks_mix_and_the_next_finishes(fresh, first, runs, last):
    cluster = fresh(first)
    for run in runs:
        with suppress(Killed, Refusal):
            cluster.run(*run)
    report = cluster.run("bad", last)
    assert report["returned"]
    assert any(cluster.serves(report["before"]["vllm"], size) for size in (1, 2, 4))
    assert cluster.run("3", last)["ok"]
    assert cluster.serves("3", last)


@pytest.mark.parametrize(("size", "fewest"), [(1, 3), (2, 1), (4, 0)])
def test_one_replica_is_out_at_a_time(fresh, size, fewest):
    cluster = fresh(size)
    for version, ok, serving in (("2", True, "2"), ("bad", False, "2"), (None, True, "1")):
        assert cluster.run(version, size)["ok"] == ok
        assert (cluster.fewest, cluster.serves(serving, size)) == (fewest, True)


def test_a_run_with_nothing_to_do_does_not_become_the_rollback_target(fresh):
    cluster = fresh(4)
    with pytest.raises(Refusal, match="no earlier deployment"):
        cluster.run()
    for _ in range(2):
        cluster.run("2", 4)
    assert cluster.run()["after"]["vllm"] == "1"
