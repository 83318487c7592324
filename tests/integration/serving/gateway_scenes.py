"""Run on the head by test_gateway.py: the real gateway, with small servers on loopback in place of its replicas.

Each scene is a function that fails by an assertion. The cluster's own replicas are held meanwhile.
"""

import contextlib
import http.client
import json
import socket
import subprocess
import sys
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

sys.path.insert(0, "/opt/gb10/bin/gb10-node")
from gb10_node.base import credentials, run_lock, store
from gb10_node.base.errors import NodeError
from gb10_node.gateway import gateway_setup, routing
from gb10_node.schema import paths
from gb10_node.schema.slots import FIRST

A, B = "a", "b's #2/ü +%41"
PORT = routing.public()["port"]
KEYS = credentials.read()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, routing.replicas(FIRST)
        time.sleep(0.02)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        engine = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/health":
            engine.seen.append((self.path, self.headers.get_all("Authorization")))
        if self.path == "/crash":
            self.close_connection = True
        elif self.path == "/silent":
            with contextlib.suppress(ConnectionResetError):
                self.rfile.read()
            engine.finish.set()
        elif self.headers.get("Upgrade"):
            echo_once(self)  # noqa: F821
        else:
            self.stream(engine)

    do_GET = do_OPTIONS = do_DELETE = do_POST

    def stream(self, engine):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n\n\r\n")
        if self.path.endswith("?long"):
            engine.finish.wait()
        time.sleep(0.02)
        name = engine.name.encode()
        if not engine.dead:
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(name), name))
        self.close_connection = True


class Engine(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, name, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.name, self.seen, self.dead, self.finish = name, [], False, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        """A health check hangs up early."""

    def admit(self):
        routing.admit(FIRST, {self.name: f"127.0.0.1:{self.server_port}"})
        return self

    def kill(self):
        self.dead = True
        self.shutdown()
        self.socket.close()


def connect(port=PORT, host="127.0.0.1"):
    return http.client.HTTPConnection(host, port, timeout=30)


def send(path, method="POST", key=KEYS["api_key"], over=None, **headers):
    connection = over or connect()
    connection.request(method, path, headers=({"Authorization": f"Bearer {key}"} if key else {}) | headers)
    return connection.getresponse()


def served_by(**options):
    response = send("/v1/completions", **options)
    assert response.status == 200, response.read()
    return response.read().decode().strip()


def error(response):
    return response.status, json.load(response)["error"]["code"]


def long_stream():
    """A stream whose first piece has arrived, although the rest has not been sent."""
    response = send("/v1/completions?long")
    assert response.readline() == b"\n"
    return response


def only_health_is_open():
    engine = Engine(A).admit()
    assert send("/health", "GET", None).status == send("/health?probe=1", "HEAD", None).status == 200
    assert send("/health", "GET", None, over=connect(host="::1")).status == 200
    near = ["/health/", "/healthz", "//health", "/HEALTH", "/health/../invocations", "/health;x", "/%68ealth"]
    for path in [*near, "/", "/invocations", "/invocations?/health", "/metrics", f"/metrics/{A}", "/v1/models"]:
        for method in ("GET", "POST", "OPTIONS"):
            assert error(send(path, method, None)) == (401, "invalid_api_key"), (method, path)
    assert send("/health", "POST", None).status == 401
    for key in (KEYS["engine_key"], KEYS["api_key"][:-1], KEYS["api_key"] + "x", KEYS["api_key"] + ",x", " "):
        assert send("/v1/models", key=key).status == 401
    assert send("/v1/models", key=None, Authorization=f"Digest {KEYS['api_key']}").status == 401
    preflight = send("/v1/completions", "OPTIONS", None, **{"Access-Control-Request-Method": "POST"})
    assert preflight.status == 204
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    assert engine.seen == []
    assert served_by(key=None, Authorization=f"bearer {KEYS['api_key']}") == A
    assert engine.seen == [("/v1/completions", [f"Bearer {KEYS['engine_key']}"])]


def a_broken_body_is_a_400_in_json():
    engine, connection = Engine(A).admit(), connect()
    headers = {"Authorization": f"Bearer {KEYS['api_key']}", "Transfer-Encoding": "chunked"}
    connection.request("POST", "/silent", b"1\r\na\r\n", headers)
    time.sleep(0.5)  # HAProxy's own page would answer if the parser met the fault together with the headers
    connection.send(b"no length\r\n")
    assert (error(connection.getresponse()), engine.seen) == ((400, "bad_request"), [])


def oversized_headers_are_a_400_in_json():
    for path, headers in (
        ("/v1/models", {"Cookie": "x" * 20000}),
        ("/v1/models", {"Cookie": "x" * 65536}),
        ("/v1/models", {f"X-{number}": "1" for number in range(500)}),
        ("/" + "x" * 20000, {}),
    ):
        connection = connect()
        connection.request("GET", path, headers=headers)
        assert error(connection.getresponse()) == (400, "headers_too_large")


def nothing_ready_is_a_503_if_nobody_may_wait():
    routes = store.read_json(routing.PLACES.routes)
    store.write_json(routing.PLACES.routes, routes | {"wait": 0})
    try:
        nothing_ready_is_a_503()
    finally:
        store.write_json(routing.PLACES.routes, routes)


def nothing_ready_is_a_503():
    def refused():
        for response in (send("/v1/completions"), send("/health", "GET", None)):
            assert error(response) == (503, "service_unavailable")
            assert response.headers["Retry-After"] == "5"

    refused()
    engine = Engine(A).admit()
    engine.kill()
    assert error(send("/v1/completions")) == (503, "service_unavailable")
    until(lambda: not routing.replicas(FIRST)[A]["up"])
    refused()
    Engine(A, engine.server_port).admit()
    assert served_by() == A


def requests_go_to_the_least_busy_and_run_once():
    engines = {name: Engine(name).admit() for name in (A, B)}
    stream = long_stream()
    (idle,) = (name for name in engines if not routing.replicas(FIRST)[name]["requests"])
    for _ in range(4):
        assert served_by() == idle
        # HAProxy counts a request for a moment after its last byte, and the replicas would then be equally busy.
        until(lambda: not routing.replicas(FIRST)[idle]["requests"])
    assert error(send("/crash")) == (502, "bad_gateway")
    assert [path for engine in engines.values() for path, _ in engine.seen].count("/crash") == 1
    for name, engine in engines.items():
        assert send(f"/metrics/{urllib.parse.quote(name, safe='')}", "GET").read().decode().strip() == name
        assert engine.seen[-1][0] == "/metrics"
    assert error(send("/metrics/nobody", "GET")) == (404, "unknown_replica")
    engines[idle].kill()
    assert served_by() != idle
    stream.close()


def a_client_that_leaves_ends_its_request_and_upgrades_pass():
    engine = Engine(A).admit()
    connection = connect()
    connection.request("POST", "/silent", headers={"Authorization": f"Bearer {KEYS['api_key']}"})
    until(lambda: engine.seen)
    connection.close()
    until(lambda: engine.finish.is_set() and not routing.replicas(FIRST)[A]["requests"])
    connection = connect()
    response = send("/v1/realtime", "GET", over=connection, **WEBSOCKET)  # noqa: F821
    assert is_echoed(connection, response)  # noqa: F821


def a_hold_reaches_across_reloads_and_restarts():
    first = Engine(A).admit()
    stream, kept = long_stream(), connect()
    assert served_by(over=kept) == A
    Engine(B).admit()  # a reload, which leaves both connections in the older process
    record = {path: path.stat().st_mtime_ns for path in (routing.PLACES.etc, *routing.PLACES.etc.iterdir())}
    routing.hold(FIRST, [A, "nobody"])
    held = routing.replicas(FIRST)[A]
    assert (held["held"], held["up"], held["requests"]) == (True, True, 1)
    assert {served_by(over=kept) for _ in range(4)} == {B}
    first.finish.set()
    assert stream.read().decode() == A
    until(lambda: not routing.replicas(FIRST)[A]["requests"])
    for verb in ("reload", "restart"):
        subprocess.run(["systemctl", verb, "gb10-gateway"], check=True)
        routing.hold(FIRST, [A] if verb == "reload" else [])
        assert routing.replicas(FIRST)[A]["held_since"] == held["held_since"]
        assert {served_by() for _ in range(4)} == {B}
    first.admit()
    assert {served_by() for _ in range(4)} == {A, B}
    assert {path: path.stat().st_mtime_ns for path in record} == record


def rolling_both_replicas_loses_no_request():
    engines, done = [Engine(A).admit(), Engine(B).admit()], threading.Event()

    def client():
        connection, answers = connect(), []
        while not done.is_set():
            answers.append(served_by(over=connection))
        return answers

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(client) for _ in range(8)]
        try:
            for turn in range(6):
                old = engines[turn % 2]
                until(lambda old=old: len(old.seen) > 10)
                routing.hold(FIRST, [old.name])
                until(lambda old=old: not routing.replicas(FIRST)[old.name]["requests"])
                old.kill()
                # In the later turns the address changes too, which takes a reload.
                engines[turn % 2] = Engine(old.name, old.server_port if turn < 2 else 0).admit()
        finally:
            done.set()
    assert {answer for each in clients for answer in each.result()} == {A, B}


def apply(port, certificate, **named):
    """Give the gateway what the role would, and return whether that changed it. test_gateway.py defines CONFIGS."""
    config = CONFIGS[bool(certificate)].replace(":1234", f":{port}")  # noqa: F821
    rules = {name: {"access": access, "models": None} for name, access in {"main": "main", **named}.items()}
    routes = store.render(gateway_setup.routes_with_keys(store.read_json(routing.PLACES.routes), rules))
    return gateway_setup.apply(config, port, rules, certificate, False, {}, routes)["changed"]


def a_named_key_has_only_the_routes_that_use_a_model():
    """test_gateway.py defines ALLOWED and REFUSED."""
    engine, kept, file = Engine(A).admit(), connect(), paths.NAMED_KEYS / "laptop.key"
    assert served_by(over=kept) == A
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.write_text(key := "the-laptops-key")
    try:
        apply(PORT, None, laptop="api")  # a reload, which leaves that connection in the older process
        engine.seen.clear()
        assert error(send("/pause", key=key, over=kept)) == (403, "forbidden")
        assert error(send("/pause", key=None, **{"X-Api-Key": key})) == (403, "forbidden")
        for method, path in REFUSED:  # noqa: F821
            assert error(send(path, method, key)) == (403, "forbidden"), (method, path)
        assert engine.seen == []
        for its_key, requests in ((key, ALLOWED), (KEYS["api_key"], REFUSED)):  # noqa: F821
            for method, path in requests:
                if not path.startswith("/v1/models"):  # the router answers these
                    assert send(path, method, its_key).read().strip() == A.encode(), (method, path)
        assert send(f"/metrics/{A}", "GET", key).status == send("http://gateway/v1/completions", key=key).status == 200
        assert [path for path, _ in engine.seen[-2:]] == ["/metrics", "/v1/completions"]
        upgrade = {"Authorization": f"Bearer {key}", **WEBSOCKET}  # noqa: F821
        # uvicorn would take the body of an upgrade for a further request, so HAProxy must not pass on both.
        for body, status in ((None, 101), (b"{}", 200)):
            with contextlib.closing(connect()) as connection:
                connection.request("GET", "/v1/realtime", body, upgrade)
                assert connection.getresponse().status == status, body
    finally:
        file.unlink()
        apply(PORT, None)


def a_new_port_and_key_cut_no_stream_and_a_bad_change_is_refused():
    engine, key = Engine(A).admit(), "\"it's#$HOME%[src],\\x41`{}"
    stream, kept = long_stream(), connect()
    assert not apply(PORT, None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for change, complaint in (((port, None), f"port {port}, because python3"), ((PORT, "no PEM"), "old stays")):
            try:
                apply(*change)
                raise AssertionError(f"{change} was accepted")
            except NodeError as refusal:
                assert complaint in str(refusal), refusal
    assert served_by(over=kept) == A
    assert not apply(PORT, None)
    try:
        paths.API_KEY.write_text(key)
        assert apply(port, None)
        assert routing.public() == {"port": port, "tls": False}
        assert served_by(over=connect(port), key=key) == A
        assert send("/v1/models", over=kept).status == 401
    finally:
        paths.API_KEY.write_text(KEYS["api_key"])
        apply(PORT, None)
    engine.finish.set()
    assert stream.read().decode() == A


if __name__ == "__main__":
    own = {name: replica["address"] for name, replica in routing.replicas(FIRST).items()}
    with contextlib.ExitStack() as stack:
        run_lock.take(run := {"id": "scene", "who": "a scene"}, 600, None)  # or the node takes the cluster's keys back
        stack.callback(run_lock.give_back, run)
        stack.callback(routing.admit, FIRST, own, [A, B])
        routing.hold(FIRST, list(own))
        globals()[sys.argv[1]]()
