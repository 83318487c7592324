"""What the report of a change says about the time without service, and about the nodes."""

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import activation_report
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.rollout_state import RolloutState


def document(cluster):
    return {"version": "1", "release": "r", "model": {"name": "m"}, "cluster": list(cluster), "nodes": ["a"]}


def report(folder, monkeypatch, routes, after="ab", intent="change"):
    """The survey is at second 1000, and the replica is admitted at 1030 after a hold of 20 s."""
    state = RolloutState(str(folder))
    state.clear()
    state.decide(before=document("ab"), after=document(after), intent=intent)
    state.decide(staging=False, changes=True, units=["vllm-serve"])
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 1000)
        state.note("forward", None, "survey", "a", {"survey": {"gateway": routes}})
        patch.setattr("time.time", lambda: 1030)
        state.note("forward", 0, "admit", "a", {"paused": 20, "covered": False})
    return activation_report.report(state, "1", "m")


@pytest.mark.parametrize(
    ("routes", "seconds"),
    [
        ({"a": {}}, 20),
        ({"a": {"out_for": 300}}, 330),
        ({"a": {"out_for": 300}, "b": {"out_for": 100}}, 130),
        ({"a": {"out_for": 300}, "b": {}}, 20),
    ],
)
def test_the_downtime_begins_when_the_last_replica_was_lost(tmp_path, monkeypatch, routes, seconds):
    found = report(tmp_path, monkeypatch, routes)
    assert found["downtime_seconds"] == seconds
    assert ("down before the switch" in found["text"]) == (seconds > 20)


def test_a_lost_replica_of_one_node_is_named(tmp_path, monkeypatch):
    text = report(tmp_path, monkeypatch, {}, "a", "rollback")["text"]
    assert "on a, b\nAfter:" in text and "b no longer serves" in text
