"""The channel on loopback, the evidence, and how a node reads systemd and the lock."""

import json
import os
import socket
import time

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import credentials, run_lock
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import history
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog import channel, evidence, places, ranks


@pytest.fixture
def listener():
    heard = []

    def answer(request):
        heard.append(request)
        if request.get("refuse"):
            raise NodeError("not now")
        return {"echo": request}

    server = channel.Listener(("127.0.0.1", 0), lambda: "secret", answer)
    yield server.server_address, heard
    server.close()


def test_a_request_gets_its_answer_or_its_refusal(listener):
    for _ in range(40):
        assert channel.ask(listener[0], "secret", {"do": "é"}, 10) == {"echo": {"do": "é"}}
    with pytest.raises(NodeError, match="not now"):
        channel.ask(listener[0], "secret", {"refuse": True}, 10)


@pytest.mark.parametrize("key", ["other", ""])
def test_another_secret_is_not_heard(listener, key):
    with pytest.raises(ConnectionError):
        channel.ask(listener[0], key, {"do": "stop"}, 10)
    assert listener[1] == []


def test_a_message_counts_in_its_own_connection_only(listener, monkeypatch):
    sent, send = [], channel._send

    def record(connection, key, context, message):
        sent.append(context)
        send(connection, key, context, message)

    monkeypatch.setattr(channel, "_send", record)
    channel.ask(listener[0], "secret", {"do": "stop"}, 10)
    with socket.create_connection(listener[0], timeout=10) as again:
        again.sendall(sent[0].removeprefix(b"request")[:16])
        again.recv(16)
        send(again, "secret", sent[0], {"do": "stop"})
        assert again.recv(1) == b""
    assert len(listener[1]) == 1


def test_a_silent_client_holds_nobody_up(listener):
    with socket.create_connection(listener[0]):
        assert channel.ask(listener[0], "secret", {}, 10) == {"echo": {}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "EVIDENCE", tmp_path / "evidence")
    monkeypatch.setattr(credentials, "values", lambda: ["hunter2hunter2"])
    return tmp_path / "evidence"


def test_evidence_is_redacted_and_bounded(folder):
    for moment in range(evidence.KEPT + 3):
        evidence.store(FIRST, evidence.name_at(moment), {"reason": "why"}, {})
    (folder / "notes").mkdir()
    log = "x" * evidence.LARGEST + "key hunter2hunter2 at https://me:pw@hub/ is the end"
    evidence.store(FIRST, "20300101T000000Z", {"reason": "why"}, {"a.log": log})
    kept = sorted(path.name for path in folder.iterdir())
    assert (len(kept), kept[0], kept[-1]) == (evidence.KEPT + 1, "19700101T000004Z", "notes")
    saved = (folder / "20300101T000000Z/a.log").read_text()
    assert len(saved) == evidence.LARGEST
    assert saved.endswith("key ******** at https://********@hub/ is the end")
    assert json.loads((folder / "20300101T000000Z/reason.json").read_text()) == {"format": 1, "reason": "why"}


def test_evidence_goes_nowhere_else(folder):
    with pytest.raises(NodeError, match="no name"):
        evidence.save(FIRST, {"units": {}}, "../elsewhere", {}, "")


@pytest.mark.parametrize(
    ("active", "sub", "job", "state"),
    [
        ("active", "running", "", "running"),
        ("activating", "start-pre", "7", "running"),
        ("activating", "auto-restart", "", "crashed"),
        ("deactivating", "stop-sigterm", "", "crashed"),
        ("deactivating", "stop-sigterm", "7", "stopping"),
        ("inactive", "dead", "7", "pending"),
        ("inactive", "dead", "", "stopped"),
        ("failed", "failed", "", "stopped"),
    ],
)
def test_a_crash_is_told_from_a_stop_and_from_a_boot(active, sub, job, state):
    shown = {"ActiveState": active, "SubState": sub, "Job": job, "InvocationID": "i", "NRestarts": "0"}
    assert ranks.unit_of("vllm-serve", shown, []).state == state


@pytest.mark.parametrize(
    ("idle", "attempt", "enabled_ago", "changing"),
    [
        (5, "change", 1000, True),
        (5, None, 2, True),
        (5, None, 1000, False),
        (200, "change", 1000, False),
        (None, "change", 2, False),
    ],
)
def test_only_a_live_run_that_switches_pauses_recovery(tmp_path, monkeypatch, idle, attempt, enabled_ago, changing):
    monkeypatch.setattr(paths, "UNITS", tmp_path)
    monkeypatch.setattr(run_lock, "holder", lambda: idle and {"idle": idle})
    monkeypatch.setattr(history, "attempt", lambda _: attempt)
    link = tmp_path / "multi-user.target.wants/vllm-serve.service"
    link.parent.mkdir()
    link.touch()
    os.utime(link, (0, time.time() - enabled_ago))
    assert ranks.changing(FIRST, ["vllm-serve"]) == changing
