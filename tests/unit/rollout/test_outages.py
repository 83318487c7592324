"""Maintenance takes replicas out and brings them back by the steps of any other change."""

from contextlib import suppress
from itertools import count

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from simulated import Cluster, Entry, Killed

MODELS = {"chat": Entry("1", size=2), "embed": Entry("1", nodes=("spark4",), memory=0.1)}
GROUPS = [["spark3", "spark4"], ["spark1", "spark2"]]


def serving_cluster(folder):
    cluster = Cluster(4, folder)
    assert cluster.up(MODELS)["ok"]
    return cluster


def test_one_replica_is_out_at_a_time_and_each_rank_starts_once(folder):
    cluster = serving_cluster(folder)
    cluster.maintain("reboot", GROUPS)
    assert (cluster.fewest, len(cluster.answering())) == (1, 2)
    assert {rank.starts for ranks in cluster.ranks.values() for rank in ranks.values() if rank.document} == {2}


@pytest.mark.parametrize("fault", ["kill", "cut", "lost", "error"])
@pytest.mark.parametrize("next_run", ["reboot", "site"])
def test_wherever_it_is_struck_a_replica_serves_and_the_next_run_finishes(folder, fault, next_run):
    installed = serving_cluster(folder).saved()
    for at in count():
        cluster = installed()
        with suppress(Killed, Refusal):
            cluster.maintain("reboot", GROUPS, fault, at)
            break
        assert cluster.fewest >= 1
        cluster.maintain("reboot", GROUPS) if next_run == "reboot" else cluster.up(MODELS)
        assert (cluster.serving(), len(cluster.answering())) == ({"chat": "1", "embed": "1"}, 2)
        assert not any(rank.attempt for ranks in cluster.ranks.values() for rank in ranks.values())
    assert at > 40
