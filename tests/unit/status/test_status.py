import io
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import liveness
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import status_report
from rich.console import Console

from gb10 import status_screen
from tests.unit.status.states import state

CLUSTER = loading.load({f"spark{n}": {"spark_node": n, "spark_model": "a/b"} for n in (1, 2)})
HALVES = ("rocep1s0f0", "roceP2p1s0f0")


@pytest.fixture
def nodes():
    return {name: state(name) for name in CLUSTER.names}


@pytest.fixture
def engine(tmp_path):
    """A server whose generation moves the counters of a made-up /sys/class/infiniband."""
    for half in HALVES:
        (tmp_path / half / "ports/1/counters").mkdir(parents=True)
        (tmp_path / half / "ports/1/state").write_text("4: ACTIVE\n")
        for way in ("xmit", "rcv"):
            (tmp_path / half / f"ports/1/counters/port_{way}_data").write_text("1000\n")
    released = threading.Event()

    class Engine(BaseHTTPRequestHandler):
        moving, hangs, step, tokens = (), False, 0, 0

        def answer(self, text):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            Engine.tokens += Engine.step
            self.answer(f'vllm:generation_tokens_total{{model_name="a/b"}} {Engine.tokens}\n')

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if Engine.hangs:
                released.wait()
                return
            for half in Engine.moving:
                (tmp_path / half / "ports/1/counters/port_xmit_data").write_text("251000\n")
            self.answer(json.dumps({"usage": {"completion_tokens": 2}}))

    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        document = {"engine": f"http://127.0.0.1:{server.server_port}", "model": {"served_as": "a/b"}, "nodes": "ab"}
        Engine.take = lambda: liveness.take(document, "key", 1 if Engine.hangs else 30, tmp_path)
        yield Engine
        released.set()
        server.shutdown()


@pytest.mark.parametrize(("moving", "halves"), [(HALVES, "both"), (HALVES[:1], "one"), ((), "none")])
def test_traffic_is_sampled_across_a_generation(engine, nodes, moving, halves):
    engine.moving = moving
    nodes["spark1"]["token"] = engine.take()
    report = status_report.make(CLUSTER.models[0], nodes, {})
    traffic = report["replicas"][0]["roce"]
    assert traffic["halves"] == halves
    assert traffic["bytes"]["enp1s0f0np0"] == {"sent": 1_000_000 if moving else 0, "received": 0}
    assert bool(report["notes"]) == (halves != "both")


@pytest.mark.parametrize(("step", "found", "ok"), [(7, "busy", True), (0, "stuck", False)])
def test_a_busy_server_is_not_down_and_a_stuck_one_is(engine, nodes, step, found, ok):
    engine.hangs, engine.step = True, step
    nodes["spark1"]["token"] = engine.take()
    report = status_report.make(CLUSTER.models[0], nodes, {})
    assert (report["replicas"][0]["state"], report["ok"]) == (found, ok)


def test_tokens_that_the_gateway_does_not_pass_on_are_not_serving(nodes):
    nodes["spark1"]["gateway"]["replicas"]["spark1"]["up"] = False
    assert status_report.make(CLUSTER.models[0], nodes, {})["state"] == "down"


@pytest.mark.parametrize("lost", CLUSTER.names)
def test_a_silent_node_is_shown_and_never_ok(nodes, lost):
    del nodes[lost]
    report = status_report.make(CLUSTER.models[0], nodes, {lost: "timed out"})
    assert (report["ok"], report["nodes"][lost]["reachable"]) == (False, False)
    assert "unreachable" in screen(report)


def screen(report):
    console = Console(file=io.StringIO(), width=80)
    status_screen.show(report, console)
    return console.file.getvalue()


def test_the_screen_tells_all_in_80_plain_columns(nodes):
    last = {"time": time.time() - 600, "reason": "[/bold] died", "evidence": "/x"}
    nodes["spark1"].update(token=None, attempt="change")
    nodes["spark1"]["watchdog"] = {"state": "gave_up", "detail": "5 restarts did not last", "last_restart": last}
    nodes["spark2"]["deployment"]["version"] = "0.33.0"
    text = screen(status_report.make(CLUSTER.models[0], nodes, {}))
    for words in ("gave up", "[/bold] died", "unfinished", "asks for vLLM 0.34.0", "20/120 GiB", "192.0.2.1:8000/v1"):
        assert words in text
    assert "0.34.0-0123456789ab" in text
    assert "\x1b" not in text
    assert len(text.splitlines()) <= 24


@pytest.mark.parametrize(
    ("watchdog", "unit", "words"),
    [
        ("waiting", "active", "the watchdog on spark2 cannot be reached"),
        ("waiting", "failed", "the watchdog on spark2 is failed"),
        ("recovering", "active", "spark2 was out of reach"),
    ],
)
def test_a_node_that_has_answered_is_not_said_not_to(nodes, watchdog, unit, words):
    last = {"time": time.time(), "reason": "no token came, and spark2 does not answer", "evidence": "/x"}
    nodes["spark1"].update(token=None, watchdog={"state": watchdog, "detail": last["reason"], "last_restart": last})
    nodes["spark1"]["watchdog"]["missing"] = "spark2"
    nodes["spark1"]["units"]["vllm-serve"]["state"] = "inactive"
    nodes["spark2"]["units"]["gb10-watchdog"]["state"] = unit
    report = status_report.make(CLUSTER.models[0], nodes, {})
    assert words in report["replicas"][0]["detail"]
    assert "does not answer" not in json.dumps(report)


def test_a_watchdog_that_does_not_run_is_not_said_to_recover_anything(nodes):
    nodes["spark1"].update(token=None, watchdog={"state": "recovering", "detail": "Restarting all ranks."})
    for unit in ("vllm-serve", "gb10-watchdog"):
        nodes["spark1"]["units"][unit]["state"] = "inactive"
    assert status_report.make(CLUSTER.models[0], nodes, {})["state"] == "down"


def test_a_dead_node_points_to_its_removal(nodes):
    del nodes["spark2"]
    assert "`gb10 remove-node spark2`" in " ".join(
        screen(status_report.make(CLUSTER.models[0], nodes, {"spark2": "No."})).split()
    )
