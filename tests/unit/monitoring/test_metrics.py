"""What the nodes' readings become: states, series, request counts and posts."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.metrics import (
    cluster,
    exposition,
    fallback_alerts,
    reading,
    webhook,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.network import roce
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths

SETTINGS = {"node": "a", "nodes": {"a": "10.0.0.1", "b": "10.0.0.2"}, "models": {"": 'say "hi"\\'}, "monitoring": True}
ALERT = webhook.Alert("ModelDown", "a", "m", "<m> on a does not serve.", "Look.")
BOOTED = 1000


def node(verdict="serving", restarted=None, enabled=True, route=(True, False), **changes):
    restart = restarted and {"time": restarted, "reason": "a rank\ndied"}
    watchdog = verdict and {"state": verdict, "detail": "", "restarts": 1, "last_restart": restart}
    led = {"nodes": ["a", "b"], "release": "r", "deployed": 5, "is_enabled": enabled, "watchdog": watchdog}
    found = {"booted": BOOTED, "is_new": False, "has_run": False, "is_changing": False, "led": {"": led}}
    found |= {"memory": {"available": 1, "total": 2}, "pressure": {}, "gpu": None, "clock_limit": None, "disks": {}}
    found |= {"halves": {}, "certificate_ends": None, "requests": []}
    return found | {"routes": {"": {"a": {"up": route[0], "held": route[1]}}}} | changes


@pytest.mark.parametrize(
    ("found", "state"),
    [
        (node(), "serving"),
        (node(route=(False, False)), "down"),
        (node("loading", BOOTED - 1, route=(False, False)), "starting"),
        (node("loading", BOOTED + 1, route=(False, False)), "recovering"),
        (node("waiting"), "recovering"),
        (node("stopped", enabled=False, route=(False, False)), "stopped"),
        (node("stopped", enabled=False, route=(False, True)), "held"),
        (node("gave_up"), "gave_up"),
        (node(None), "serving"),
        (node(None, route=(False, False)), "down"),
        (node(led={}), "unknown"),
    ],
)
def test_a_replicas_state_follows_its_watchdog_and_the_gateways(found, state):
    assert [replica["state"] for replica in cluster.replicas(SETTINGS, {"a": found}, {})] == [state]


def test_only_a_run_that_changes_something_is_a_planned_change():
    def planned(first, second):
        return cluster.is_planned({"a": node(**first), "b": node(**second)})

    assert planned({"has_run": True}, {"is_changing": True})
    assert planned({"is_new": True}, {"is_new": True})
    assert not planned({"has_run": True}, {"is_new": True})
    assert not planned({}, {"is_changing": True})


def test_a_silent_node_has_one_series_and_text_is_escaped():
    lines = exposition.render(SETTINGS, {"a": node(restarted=7)}, False, {}).splitlines()
    assert [line for line in lines if 'node="b"' in line] == ['gb10_node_up{node="b"} 0.0']
    labels = r'node="a",model="say \"hi\"\\",reason="a rank\ndied"'
    assert f"gb10_replica_last_restart_timestamp_seconds{{{labels}}} 7.0" in lines
    assert all(line.startswith(("# ", "gb10_")) and ('{node="' in line or line[0] == "#") for line in lines)


def test_another_programs_samples_get_our_labels():
    text = '# HELP x\nvllm:a_total{engine="0",m="} 1"} 3.0\nvllm:b 1e+06\nvllm:a_created{engine="0"} 9\npython_gc 1\n'
    wanted = 'vllm:a_total{node="a",engine="0",m="} 1"} 3.0\nvllm:b{node="a"} 1e+06\n'
    assert exposition.relabelled(text, "vllm:", node="a") == wanted


def test_roces_error_counters_are_read_where_the_driver_has_them(tmp_path):
    (folder := tmp_path / "rocep1s0f0/ports/1/hw_counters").mkdir(parents=True)
    (folder / "out_of_sequence").write_text("4\n")
    found = roce.errors(tmp_path)
    assert (found["enp1s0f0np0"], found["enP2p1s0f0np0"]) == ({"out_of_sequence": 4}, {})


def test_each_receiver_gets_its_own_form():
    slack = webhook.request("https://hooks.slack.com/services/T/B/x", ALERT)
    assert json.loads(slack.data) == {"text": "&lt;m&gt; on a does not serve. Look."}
    ntfy = webhook.request("ntfy+https://me:p%40ss@push.example/sparks", ALERT)
    assert (ntfy.full_url, ntfy.data, ntfy.headers["Title"]) == (
        "https://push.example/sparks",
        ALERT.text.encode(),
        "ModelDown",
    )
    assert base64.b64decode(ntfy.headers["Authorization"].split()[1]) == b"me:p@ss"
    assert webhook.request("https://ntfy.example/sparks", ALERT).data == ntfy.data
    assert json.loads(webhook.request("http://hook.example/", ALERT).data)["status"] == "firing"


@pytest.fixture
def hook(monkeypatch, tmp_path):
    """A webhook that fails its first post. The list has each later one's status."""
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["status"])
            self.send_response(503 if len(posts) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(webhook, "_remembered", {})
        monkeypatch.setattr(paths, "POSTED_ALERTS", tmp_path / "posted.json")
        monkeypatch.setattr(paths, "ALERT_URL", tmp_path / "url")
        paths.ALERT_URL.write_text(f"http://127.0.0.1:{server.server_port}/secret")
        with pytest.raises(NodeError, match=r"Could not post ModelDown to spark_alert_url: HTTP Error 503[^/]*$"):
            webhook.post("one", ALERT)
        posts[:] = ["failed"]
        yield posts
        server.shutdown()


def test_an_alert_is_posted_once_and_resolved_only_if_it_was_posted(hook):
    resolved = webhook.Alert(**vars(ALERT) | {"status": "resolved"})
    for alert in (resolved, ALERT, ALERT, resolved, resolved, ALERT):
        webhook.post("one", alert)
        webhook._remembered.clear()  # as at a restart
    assert hook == ["failed", "firing", "resolved", "firing"]


def test_the_second_node_tells_of_a_silent_head_unless_a_run_is_at_work(hook, monkeypatch):
    class Peers:
        silent = True

        def is_silent(self, node):
            return self.silent

    watch = fallback_alerts.FallbackAlerts(SETTINGS | {"node": "b"}, peers := Peers())
    monkeypatch.setattr(fallback_alerts, "_SILENCE", 0)
    monkeypatch.setattr(reading, "is_new", lambda: False)
    for has_run, peers.silent, posts in (
        (True, True, []),
        (False, True, ["firing"]),
        (False, False, ["firing", "resolved"]),
    ):
        monkeypatch.setattr(reading, "has_run", lambda: has_run)  # noqa: B023
        watch.round()
        assert hook[1:] == posts
