"""Copies of the decisions agree in the end, and a gateway that was away takes the keys from its peers."""

from itertools import permutations

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import remembered
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import write_json
from ansible_collections.gb10.cluster.plugins.module_utils._node.metrics import catching_up
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions, paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.decisions import KEYS, LENT, REVOKED, decide

MAIN, LAPTOP = ({"sha256": digit * 64, "access": "api", "models": None} for digit in "AB")
OLD = decide({"cluster": "ours", "entries": {}}, {KEYS: {"main": MAIN, "laptop": LAPTOP}}, "ann", 100)
NEW = decide(OLD, {KEYS: {"main": MAIN}, REVOKED + LAPTOP["sha256"]: "laptop"}, "bob", 5)  # whose clock is behind


def test_the_later_decision_wins_in_any_order_and_another_cluster_decides_nothing():
    lent = decide(OLD, {LENT + "c": {}}, "ann", 200)
    foreign = decide({"cluster": "theirs", "entries": {}}, {KEYS: {}}, "eve", 900)
    for copies in permutations([OLD, NEW, lent, foreign, decisions.none()]):
        known = decisions.merged(copies)
        assert (list(decisions.accepted_keys(known)), list(decisions.under(known, LENT))) == (["main"], ["c"])


def test_a_run_that_saw_only_an_outdated_node_does_not_bring_a_revoked_key_back():
    later = decide(OLD, {KEYS: {"main": MAIN, "laptop": LAPTOP, "phone": MAIN}}, "ann", 900)
    assert list(decisions.accepted_keys(decisions.merged([NEW, later]))) == ["main", "phone"]


@pytest.fixture
def boot(tmp_path, monkeypatch):
    """Return a function that starts node a's gateway, and gives its keys and how often each peer was asked."""
    for name in ("DECISIONS", "METRICS_SETTINGS", "LOCK", "PERSISTENT_LOCK"):
        monkeypatch.setattr(paths, name, tmp_path / name)
    monkeypatch.setattr(paths, "STATE", tmp_path)
    monkeypatch.setattr(catching_up, "_HAS_WAITED", tmp_path / "waited")
    monkeypatch.setattr(catching_up, "_BOOT_SECONDS", 1)
    monkeypatch.setattr(catching_up.member, "key", lambda: "key")
    write_json(paths.METRICS_SETTINGS, {"node": "a", "port": 1, "nodes": {name: name for name in "abc"}})

    def start(own, **answers):
        asked, keys = [], {}

        def ask(place, *_):
            asked.append(place[0])
            if not (answer := (answers.get(place[0]) or [None]).pop(0)):
                raise TimeoutError
            return {"decisions": answer}

        remembered.learn(own)
        monkeypatch.setattr(catching_up.channel, "ask", ask)
        monkeypatch.setattr(catching_up.gateway_setup, "lacks", bool)
        monkeypatch.setattr(catching_up.gateway_setup, "take_keys", keys.update)
        catching_up.run()
        return sorted(keys, reverse=True), asked.count("b"), asked.count("c")

    return start


def test_a_gateway_waits_for_the_peer_that_boots_later(boot):
    assert boot(OLD, b=[OLD], c=[None, None, NEW]) == (["main"], 1, 3)
    assert remembered.read() == NEW


def test_without_a_peer_it_starts_with_its_own_keys_and_waits_once_in_a_boot(boot, capsys):
    assert boot(OLD)[0] == ["main", "laptop"]
    assert "b, c did not answer" in capsys.readouterr().out
    assert boot(OLD) == (["main", "laptop"], 0, 0)


def test_it_does_not_wait_for_a_lent_node(boot):
    assert boot(decide(OLD, {LENT + "c": {}}, "ann", 200), b=[NEW]) == (["main"], 1, 1)
