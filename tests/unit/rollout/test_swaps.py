"""Models make room for each other, and whatever dies meanwhile, one of them serves in the end."""

import os
from contextlib import suppress
from functools import cache
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import Cluster, Entry, Killed

RESTING = Entry("1", serves=False)
EMBED = Entry("1", nodes=("spark2",), memory=0.1)
BEFORE = {"chat": Entry("1"), "coder": RESTING, "embed": EMBED}
WITH_CHAT, WITH_CODER = {"chat": "1", "embed": "1"}, {"coder": "2", "embed": "1"}


def using_coder(version):
    return {"chat": RESTING, "coder": Entry(version), "embed": EMBED}


@pytest.fixture(scope="module")
def team(folder):
    @cache
    def installed(coder_has_served):
        cluster = Cluster(2, folder)
        for entries in [using_coder("1")] * coder_has_served + [BEFORE]:
            assert cluster.up(entries)["ok"]
        return cluster.saved()

    return lambda coder_has_served=False: installed(coder_has_served)()


def struck_at_each_call(make, entries, fault):
    """Yield a new cluster for each call of a run, at which `fault` has struck, and the report if there is one."""
    for at in count():
        cluster, report = make(), None
        cluster.last_first = at % 2 == 1
        with suppress(Killed):
            report = cluster.up(entries, fault, at)
        if len(cluster.calls) <= at:
            return
        yield cluster, report


@pytest.mark.parametrize("has_served", [False, True])
@pytest.mark.parametrize("fault", ["kill", "cut", "lost", "error"])
def test_after_a_failing_swap_the_watchdog_brings_the_old_model_back(team, fault, has_served):
    for cluster, _ in struck_at_each_call(lambda: team(has_served), using_coder("bad"), fault):
        calls = cluster.calls
        cluster.alone()
        assert (cluster.serving(), cluster.swap_note()) == (WITH_CHAT, None), calls[-1]


@pytest.mark.parametrize("fault", ["kill", "cut", "lost", "error"])
def test_the_watchdog_finishes_or_undoes_a_good_swap(team, fault):
    ends = []
    for cluster, _ in struck_at_each_call(team, using_coder("2"), fault):
        cluster.alone()
        ends.append(cluster.serving())
        assert ends[-1] in (WITH_CHAT, WITH_CODER)
        assert cluster.up(using_coder("2"))["ok"]
        assert (cluster.serving(), cluster.swap_note()) == (WITH_CODER, None)
    assert WITH_CHAT in ends and WITH_CODER in ends


@pytest.mark.parametrize("fault", ["kill", "lost"])
@pytest.mark.parametrize("keeps_choice", [False, True])
def test_without_a_watchdog_the_next_run_brings_the_old_model_back(team, fault, keeps_choice):
    for cluster, _ in struck_at_each_call(team, using_coder("bad"), fault):
        assert cluster.up(using_coder("bad") if keeps_choice else BEFORE)["ok"] != keeps_choice
        assert (cluster.serving(), cluster.swap_note()) == (WITH_CHAT, None)


def test_the_watchdog_s_own_work_on_a_swap_can_be_cut_anywhere(team):
    (cluster := team()).up(using_coder("bad"))
    proving = [call[:2] for call in cluster.calls].index(("prove", "coder"))
    with pytest.raises(Killed):
        team().up(using_coder("bad"), "kill", proving)
    interrupted = cluster.saved()
    for at in count():
        cluster = interrupted()
        with suppress(Killed):
            cluster.alone("cut", at)
            break
        cluster.alone()
        assert cluster.serving() == WITH_CHAT
    assert at > 20


def test_a_run_that_loses_a_node_says_which_model_is_down(team):
    down = [
        report["text"]
        for cluster, report in struck_at_each_call(team, using_coder("2"), "lost")
        if not cluster.answering() and not cluster.answering("coder")
    ]
    assert down and all("chat: It was stopped to make room, and does not serve again" in text for text in down)


def test_a_model_that_fails_its_gate_stops_nothing_and_the_others_get_their_turn(team):
    cluster = team()
    report = cluster.up(using_coder("refused") | {"embed": Entry("2", nodes=EMBED.nodes, memory=0.1)})
    assert report["text"].startswith(
        "coder: The release was not activated, because:\n- spark1, spark2: A file differs."
    )
    assert (cluster.serving(), cluster.nodes["spark1"].starts) == ({"chat": "1", "embed": "2"}, 1)


def test_a_model_that_keeps_its_room_after_a_failed_gate_gets_no_new_neighbour(team):
    cluster = team()
    report = cluster.up({"coder": Entry("refused", memory=0.3), "small": Entry("1", memory=0.4), "embed": EMBED})
    assert "small: It was not started" in report["text"]
    assert (cluster.serving(), cluster.nodes["spark1"].starts) == (WITH_CHAT, 1)


def test_all_that_came_give_the_room_back_and_nothing_is_removed(team):
    cluster = team()
    halves = {"coder": Entry("bad", memory=0.3), "small": Entry("1", memory=0.4), "embed": EMBED}
    assert cluster.up(halves)["text"].endswith("chat serves again.")
    assert cluster.serving() == WITH_CHAT
    assert cluster.up(halves | {"coder": Entry("2", memory=0.3)})["ok"]
    assert (cluster.serving().keys(), cluster.nodes["spark1"].history) == (halves.keys(), [])


VERSIONS = st.sampled_from(["1", "2", "bad", "refused"])
FAULTS = st.sampled_from(["kill", "cut", "lost", "error"])
EVENTS = st.tuples(st.sampled_from(["chat", "coder"]), VERSIONS, FAULTS, st.integers(0, 70), st.integers(-20, 30))


@settings(max_examples=int(os.environ.get("EXAMPLES", 40)))
@given(st.lists(EVENTS, min_size=1, max_size=4))
def test_after_any_series_of_swaps_and_deaths_one_large_model_serves(team, events):
    cluster = team()
    for name, version, fault, at, watchdog_cut_at in events:
        with suppress(Killed):
            cluster.up({"chat": RESTING, "coder": RESTING, "embed": EMBED} | {name: Entry(version)}, fault, at)
        with suppress(Killed):
            if watchdog_cut_at >= 0:
                cluster.alone("cut", watchdog_cut_at)
    cluster.alone()
    if cluster.serving().keys() == {"embed"}:  # a step has failed in the undoing too, and the run has said so
        assert "error" in [event[2] for event in events]
    assert cluster.up(using_coder("2"))["ok"]
    assert cluster.serving() == WITH_CODER
