"""How the watchdog and the runs share a node's lock, and which steps a node takes for the watchdog."""

import os
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import run_lock, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout import change_note
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.step_records import Note, SwapNote
from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog import takeover
from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog.finisher import Finisher

from lab.owner import eventually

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
    monkeypatch.setattr(paths, "CHANGE", tmp_path / "state/change.json")
    monkeypatch.setattr(paths, "SWAP", tmp_path / "state/swap.json")
    monkeypatch.setitem(takeover.STEPS, "start", lambda _, request: {"started": request["units"]})


def step(name="start", **request):
    file = paths.LOCK.with_name("step.json")
    store.write_json(file, ORDER | {"step": name, "request": {"units": ["vllm-serve"], **request}})
    takeover.execute(FIRST, file)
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
    change_note.of_model(FIRST).write(NOTE)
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
        ("switch", {"present": True, "release": {"id": "..", "version": "1"}}),
        ("prove", {"watch": {"restarts": ["a"]}}),
    ],
)
def test_the_watchdog_names_only_our_units_and_stored_deployments(name, request_):
    change_note.of_model(FIRST).write(NOTE)
    takeover.ORDERS["seize"](ORDER)
    assert "does not take such a step" in step(name, **request_)["failure"]


def test_no_unit_changes_without_an_open_change():
    takeover.ORDERS["seize"](ORDER)
    assert "No run has begun a change" in step()["failure"]
    change_note.of_model(FIRST).write(NOTE)
    change_note.of_model(FIRST).tell(NOTE.id, "ended", "")
    assert "No run has begun a change" in step()["failure"]


def test_a_swap_allows_steps_only_for_its_own_models():
    swap = SwapNote(**vars(NOTE), ports=[1], displaces={"coder": ["embed"]}, newcomers=[])
    takeover.ORDERS["seize"](ORDER)
    change_note.of_swap().write(swap)
    assert "No run has begun a change" in step()["failure"]
    with pytest.raises(NodeError, match="No run has begun a swap of that model"):
        takeover.take(FIRST, ORDER | {"step": "stop", "slot": "other"})
    change_note.of_swap().write(replace(swap, displaces={"coder": [""]}))
    assert step()["result"] == {"started": ["vllm-serve"]}
    assert "does not take such a step" in step("stop", every_model=True)["failure"]
    change_note.mark_stopped(FIRST)
    assert takeover.status(FIRST, None, of_swap=True)["stopped"]


def test_two_models_watchdogs_take_over_one_at_a_time(tmp_path, monkeypatch):
    events, own = [], Mock(answer=lambda _: {"run_is_alive": False, "stopped": False})
    monkeypatch.setattr(paths, "TAKEOVER", tmp_path / "run/takeover")
    monkeypatch.setattr(Finisher, "_take_over", lambda *_: [events.append("in"), time.sleep(0.1), events.append("out")])
    change_note.of_model(FIRST).write(NOTE)
    for _ in range(2):
        Finisher(FIRST, own, {"node": "spark1", "port": 1, "patience": 0}).round()
    eventually(lambda: len(events) == 4)
    assert events == ["in", "out", "in", "out"]


def test_a_stop_by_the_owner_lasts_until_the_next_change():
    change_note.of_model(FIRST).write(NOTE)
    change_note.mark_stopped(FIRST)
    assert takeover.status(FIRST, None)["stopped"]
    change_note.of_model(FIRST).write(NOTE)
    assert not takeover.status(FIRST, None)["stopped"]


def test_a_long_step_renews_the_lock(monkeypatch):
    monkeypatch.setattr(run_lock, "_RENEWAL_SECONDS", 0.01)
    run_lock.take(RUN, 900, None)
    os.utime(paths.LOCK, (0, time.time() - 200))
    deadline = time.monotonic() + 30
    with run_lock.renewing():
        while not takeover.run_is_alive():
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (takeover.TakeoverStatus(run_is_alive=False, stopped=False), ""),
        (takeover.TakeoverStatus(run_is_alive=True, stopped=False), "a run may still be at work."),
        (takeover.TakeoverStatus(run_is_alive=False, stopped=True), "the ranks on spark2 were stopped on purpose."),
        (None, "It waits for spark2."),
    ],
)
def test_the_watchdog_waits_for_runs_owners_and_nodes(second, reason):
    found = takeover.reason_to_wait(
        "spark1", {"spark1": takeover.TakeoverStatus(run_is_alive=False, stopped=False), "spark2": second}
    )
    assert found.endswith(reason)
    assert bool(found) == bool(reason)
