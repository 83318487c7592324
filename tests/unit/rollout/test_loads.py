"""A request loads a model by the watchdog's steps, and whatever dies meanwhile, the next request gets its model."""

import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import demand, routing
from ansible_collections.gb10.cluster.plugins.module_utils._node.rollout.on_request import Tenant, to_displace
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import Slot
from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog.loader import is_next
from simulated import Cluster, Entry, Killed

LOADED, UNLOADED = Entry("1", on_request=True), Entry("2", serves=False, on_request=True)
MODELS = {"chat": LOADED, "coder": UNLOADED, "embed": Entry("1", nodes=("spark2",), memory=0.1)}
WITH_CHAT, WITH_CODER = {"chat": "1", "embed": "1"}, {"coder": "2", "embed": "1"}


def installed(folder, **changes):
    cluster = Cluster(2, folder)
    assert cluster.up(MODELS | changes)["ok"]
    return cluster


def test_a_run_puts_the_model_in_place_once_and_starts_nothing(folder):
    cluster = installed(folder)
    assert (cluster.serving(), cluster.ranks["coder"]["spark2"].document["version"]) == (WITH_CHAT, "2")
    assert cluster.up(MODELS)["ok"]
    assert {step for step, *_ in cluster.calls} == {"survey", "prove"}


def test_models_take_turns_and_an_idle_one_leaves(folder):
    cluster = installed(folder)
    assert (cluster.load("coder", ["chat"]).fault, cluster.serving()) == ("", WITH_CODER)
    assert (cluster.load("chat", ["coder"]).fault, cluster.serving()) == ("", WITH_CHAT)
    assert (cluster.load("chat", ["chat"], loads=False).fault, cluster.serving()) == ("", {"embed": "1"})
    assert (cluster.swap_note(), cluster.ranks["embed"]["spark2"].starts) == (None, 1)
    assert [len(cluster.ranks[slot]["spark1"].history) for slot in ("", "coder")] == [1, 1]


def test_the_nodes_refuse_to_stop_a_model_that_is_not_on_request(folder):
    cluster = installed(folder)
    assert cluster.load("coder", ["chat", "embed"]).fault
    assert cluster.serving() == WITH_CHAT


def test_nothing_stops_while_a_request_is_in_flight(folder, monkeypatch):
    cluster = installed(folder)
    monkeypatch.setattr(routing, "requests_in_flight", lambda *_: 1)
    assert (cluster.load("coder", ["chat"]).is_busy, cluster.serving()) == (True, WITH_CHAT)
    assert cluster.nodes["spark1"].starts == 1


def test_nothing_stops_for_a_model_that_lacks_a_node(folder):
    cluster = installed(folder)
    cluster.away = ("spark2",)
    assert "needs spark2" in cluster.load("coder", ["chat"]).fault
    assert cluster.serving() == WITH_CHAT


def test_a_first_load_that_fails_is_undone_and_a_later_one_returns_to_what_was_accepted(folder):
    cluster = installed(folder, coder=replace(UNLOADED, version="bad"))
    assert (cluster.load("coder", ["chat"]).was_started, cluster.serving()) == (True, WITH_CHAT)
    cluster = installed(folder)
    cluster.load("coder", ["chat"])
    cluster.load("chat", ["coder"])
    assert cluster.up(MODELS | {"coder": replace(UNLOADED, version="bad")})["ok"]
    assert (cluster.load("coder", ["chat"]).fault, cluster.serving()) == ("", WITH_CODER)


def test_a_run_stops_a_model_that_was_loaded_after_its_plan(folder):
    cluster = installed(folder)
    stale = cluster._plan(MODELS)
    cluster.load("coder", ["chat"])
    cluster._plan = lambda _: stale
    assert (cluster.up(MODELS)["ok"], cluster.serving()) == (True, WITH_CHAT)


@pytest.mark.parametrize("fault", ["error", "cut"])
@pytest.mark.parametrize("watchdog_comes_first", [False, True])
def test_after_a_fault_at_any_step_either_model_can_be_loaded(folder, fault, watchdog_comes_first):
    restore = installed(folder).saved()
    for at in count():
        for wanted, other, serving in (("coder", "chat", WITH_CODER), ("chat", "coder", WITH_CHAT)):
            cluster = restore()
            with suppress(Killed):
                cluster.load("coder", ["chat"], fault, at)
            if len(cluster.calls) <= at:
                assert at > 20
                return
            if watchdog_comes_first:
                cluster.alone()
            assert (cluster.load(wanted, [other]).fault, cluster.serving()) == ("", serving), at


def tenant(memory, *nodes, on_request=True):
    return Tenant(memory, nodes or ("a",), on_request)


@pytest.mark.parametrize(
    ("present", "going"),
    [
        ({"old": tenant(0.2), "new": tenant(0.2)}, ["old"]),
        ({"small": tenant(0.1), "large": tenant(0.5)}, ["large"]),
        ({"fits": tenant(0.3), "elsewhere": tenant(0.7, "b")}, []),
        ({"stays": tenant(0.4, on_request=False), "goes": tenant(0.1)}, ["goes"]),
        ({"stays": tenant(0.5, on_request=False), "spared": tenant(0.1)}, None),
    ],
)
def test_only_as_many_go_as_have_to(present, going):
    assert to_displace(tenant(0.5), present) == going


@pytest.mark.parametrize(
    ("rival", "node", "gives_way"),
    [
        ({"keep_until": -90}, "a", True),
        ({"keep_until": -30}, "a", False),
        ({"keep_until": -90}, "b", False),
        ({"keep_until": -90, "retry_at": 30}, "a", False),
        ({"keep_until": -90, "refuse_until": 30}, "a", False),
    ],
)
def test_a_model_gives_way_only_to_an_earlier_one_that_can_take_the_room(tmp_path, monkeypatch, rival, node, gives_way):
    monkeypatch.setattr(paths, "ROUTER_RUN", tmp_path)
    monkeypatch.setattr(paths, "LAST_LOAD", tmp_path / "load.json")
    for name, times in {"own": {"keep_until": -60}, "rival": rival}.items():
        load = {key: time.monotonic() + seconds for key, seconds in times.items()}
        demand.note_load(Slot(name), load | {"refusal": "has failed"})
        demand.show(Slot(name), "wanted")
    assert is_next(Slot("own"), {"own": tenant(0.5), "rival": tenant(0.5, node)}) != gives_way
