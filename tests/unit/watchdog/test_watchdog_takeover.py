"""How the watchdog and the runs share a node's lock, and which steps a node takes for the watchdog."""

import os
import time

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import run_lock, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import change_note
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.step_records import Note
from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog import takeover

RUN = {"id": "run", "who": "process 7"}
ORDER = {"holder": {"id": "dog", "who": "the watchdog on spark1"}}
NOTE = Note(
    id="c1",
    intent="change",
    head="spark1",
    addresses={"spark1": ["10.0.0.1"]},
    accept=None,
    drain_timeout=60,
    margin=30,
)


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    for folder in ("run", "state"):
        (tmp_path / folder).mkdir()
    monkeypatch.setattr(paths, "LOCK", tmp_path / "run/lock.json")
    monkeypatch.setattr(change_note, "FILE", tmp_path / "state/change.json")
    monkeypatch.setitem(takeover.STEPS, "start", lambda request: {"started": request["units"]})


def step(name="start", **request):
    file = paths.LOCK.with_name("step.json")
    store.write_json(file, ORDER | {"step": name, "request": {"units": ["vllm-serve"], **request}})
    takeover.execute(file)
    return store.read_json(file)


def test_a_run_keeps_its_lock_until_it_falls_silent_and_then_cannot_go_on():
    run_lock.take(RUN, 900, None)
    with pytest.raises(NodeError, match="a run has the lock"):
        takeover.ORDERS["seize"](ORDER)
    os.utime(paths.LOCK, (0, time.time() - 200))
    for order in ("seize", "let_go"):
        takeover.ORDERS[order](ORDER)
        with pytest.raises(NodeError, match="the watchdog on spark1"):
            run_lock.require(RUN, 900)
    assert run_lock.holder() is None


def test_a_run_whose_drain_is_lifted_cannot_go_on_to_the_switch():
    run_lock.take(RUN, 900, None)
    assert not takeover.fence()
    os.utime(paths.LOCK, (0, time.time() - 200))
    assert takeover.fence()
    with pytest.raises(NodeError, match="the watchdog"):
        run_lock.require(RUN, 900)


def test_a_new_run_takes_over_from_the_watchdog_at_once():
    change_note.write(NOTE)
    takeover.ORDERS["seize"](ORDER)
    assert step()["result"] == {"started": ["vllm-serve"]}
    assert run_lock.take(RUN, 900, None) is None
    run_lock.require(RUN, 900)
    assert "a run has taken the lock" in step()["error"]
    run_lock.give_back(RUN)
    assert "error" in step()


@pytest.mark.parametrize(
    ("name", "request_"),
    [
        ("kill", {}),
        ("start", {"units": ["ssh"]}),
        ("switch", {"wanted": {}}),
        ("prove", {"watch": {"restarts": ["a"]}}),
    ],
)
def test_the_watchdog_names_only_our_units_and_stored_deployments(name, request_):
    change_note.write(NOTE)
    takeover.ORDERS["seize"](ORDER)
    assert "does not take such a step" in step(name, **request_)["failure"]


def test_no_unit_changes_without_an_open_change():
    takeover.ORDERS["seize"](ORDER)
    assert "No run has begun a change" in step()["failure"]
    change_note.write(NOTE)
    change_note.tell(NOTE.id, "ended", "")
    assert "No run has begun a change" in step()["failure"]


def test_a_stop_by_the_owner_lasts_until_the_next_change():
    change_note.write(NOTE)
    change_note.mark_stopped()
    assert takeover.standing(None)["stopped"]
    change_note.write(NOTE)
    assert not takeover.standing(None)["stopped"]


def test_a_long_step_renews_the_lock(monkeypatch):
    monkeypatch.setattr(run_lock, "_RENEWAL_SECONDS", 0.01)
    run_lock.take(RUN, 900, None)
    os.utime(paths.LOCK, (0, time.time() - 200))
    deadline = time.monotonic() + 30
    with run_lock.renewing():
        while not takeover.run_is_alive():
            assert time.monotonic() < deadline
            time.sleep(0.01)
