"""What the report of a change says about the time without service, and about the nodes."""

from unittest.mock import Mock

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import change, procedure, records
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout.legs import Leg, Results
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.report import of_change

from tests.unit.controller.clusters import inventory


def document(cluster):
    return {"version": "1", "release": "r", "model": {"name": "m"}, "cluster": list(cluster), "nodes": ["a"]}


def report(monkeypatch, routes, after="ab", intent="change"):
    """The survey is at second 1000, and the replica is admitted at 1030 after a hold of 20 s."""
    read = Results(Leg("survey", "", procedure.SURVEY.on({"a": {}})))
    done = Results(Leg("forward", "", procedure.ADMIT.on({"a": {}}, ["a"])))
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: 1000)
        read.record(0, "a", {"survey": {"gateway": routes}})
        patch.setattr("time.monotonic", lambda: 1030)
        done.record(0, "a", {"paused": 20, "covered": False})
    base = records.Record("1", 1, {"a": {"document": document("ab")}})
    rollout = Mock(base=base, wanted={"a": document(after)}, is_base=False, intent=intent)
    return of_change(rollout, read, change.Ending(done), inventory().defaults)


@pytest.mark.parametrize(
    ("routes", "seconds"),
    [
        ({"a": {}}, 20),
        ({"a": {"out_for": 300}}, 330),
        ({"a": {"out_for": 300}, "b": {"out_for": 100}}, 130),
        ({"a": {"out_for": 300}, "b": {}}, 20),
    ],
)
def test_the_downtime_begins_when_the_last_replica_was_lost(monkeypatch, routes, seconds):
    found = report(monkeypatch, routes)
    assert found["downtime_seconds"] == seconds
    assert ("down before the switch" in found["text"]) == (seconds > 20)


def test_a_lost_replica_of_one_node_is_named(monkeypatch):
    text = report(monkeypatch, {}, "a", "rollback")["text"]
    assert "on a, b\nAfter:" in text and "b no longer serves" in text
