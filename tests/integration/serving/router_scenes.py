"""Run on the head by test_team.py: the real gateway and router, with a small server as the replica of `coder`."""

import contextlib
import hashlib
import http.client
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.insert(0, "/opt/gb10/bin/gb10-node")

from gb10_node.base import credentials
from gb10_node.gateway import routing
from gb10_node.schema.slots import Slot

KEYS = credentials.read()
LARGE = (
    b'{"messages": [{"role": "user", "content": "'
    + b'caf\xc3\xa9 \\"model\\": ' * 1_250_000
    + b'"}],  "model":"coder"}'
)
ROUTES = ("chat/completions", "completions", "responses", "messages", "embeddings", "rerank", "score")
seen, release, left = [], threading.Event(), threading.Event()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, text):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(text), text.encode()))

    def do_GET(self):
        if self.headers.get("Upgrade"):
            echo_once(self)  # noqa: F821
        else:
            self.answer(json.dumps({"data": [{"id": "coder"}], "path": self.path}))

    def do_POST(self):
        digest, remaining = hashlib.sha256(), int(self.headers["Content-Length"])
        while remaining and (piece := self.rfile.read(min(remaining, 2**16))):
            digest.update(piece)
            remaining -= len(piece)
        seen.append((self.path, self.headers["Authorization"], self.headers["X-Api-Key"]))
        self.close_connection = True
        if self.path == "/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n\n\r\n")
            release.wait()
            self.wfile.write(b"3\r\nend\r\n0\r\n\r\n")
        elif self.path == "/large":
            self.answer(LARGE.decode("ascii", "ignore"))
        elif self.path == "/silent":
            with contextlib.suppress(ConnectionResetError):
                self.rfile.read()
            left.set()
        elif self.path != "/crash":
            self.answer(digest.hexdigest())


class Engine(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        """A health check hangs up early."""


def begin(path, body=None, method="POST", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", 8000, timeout=500)
    connection.request(method, path, body, {"X-Api-Key": KEYS["api_key"], **headers})
    return connection


def send(*request, **headers):
    response = begin(*request, **headers).getresponse()
    return response.status, response.read().decode()


def error(*request, **headers):
    status, text = send(*request, **headers)
    return status, json.loads(text)["error"]["code"]


def arrived(body):
    return 200, hashlib.sha256(body).hexdigest()


def a_body_arrives_unchanged_and_once():
    small = b'{ "input" : 1.50,\n"model": "coder" }'
    for route in ROUTES:
        assert send(f"/v1/{route}", small) == arrived(small)
    assert seen == [(f"/v1/{route}", f"Bearer {KEYS['engine_key']}", None) for route in ROUTES]
    assert len(LARGE) > 20 * 10**6
    assert send("/v1/messages", LARGE, Expect="100-continue") == arrived(LARGE)
    assert send("/v1/messages", iter([LARGE[:99], LARGE[99:]])) == arrived(LARGE)
    part = b"--b\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s\r\n"
    form = (
        part % (b'"file"; filename="a.wav"', bytes(range(256)) * 80_000) + part % (b'"model"', b"coder") + b"--b--\r\n"
    )
    assert send("/v1/audio/transcriptions", form, **{"Content-Type": "multipart/form-data; boundary=b"}) == arrived(
        form
    )
    assert send("/tokenize?model=coder", b"{}") == send("/tokenize", b"{}", **{"X-Model": "coder"}) == arrived(b"{}")
    assert error("/crash", small) == (502, "bad_gateway")
    assert [path for path, *_ in seen].count("/crash") == 1


def a_named_key_has_only_the_routes_that_use_a_model():
    """test_team.py defines ALLOWED and REFUSED."""
    body, laptop = b'{"model": "coder"}', {"X-Api-Key": credentials.named()["laptop"], "X-Model": "coder"}
    for method, path in REFUSED:  # noqa: F821
        assert error(path, None, method, **laptop, **{"X-Gb10-Key": "main"}) == (403, "forbidden"), (method, path)
    assert seen == []
    for method, path in ALLOWED:  # noqa: F821
        assert send(path, body if method == "POST" else None, method, **laptop)[0] == 200, (method, path)
    assert send("/metrics/echo", None, "GET", **laptop)[0] == 200
    assert json.loads(send("http://gateway/v1/models", None, "GET", **laptop)[1])["object"] == "list"
    assert begin("/v1/realtime", None, "GET", **laptop, **WEBSOCKET).getresponse().status == 101  # noqa: F821
    grafana = {"X-Api-Key": credentials.named()["grafana"], "X-Model": "coder"}
    assert [send("/metrics", None, method, **grafana)[0] for method in ("GET", "POST")] == [200, 403]
    assert send("/pause", body) == send("/v1/load_lora_adapter", body) == arrived(body)


def bad_bodies_get_a_quick_error_in_json():
    for body in (b"model=coder", b'{"model": ["coder"]}', LARGE[:-1]):
        assert error("/v1/completions", body) == (400, "bad_request")
    assert error("/v1/completions", LARGE.replace(b'"coder"', b'"nobody"')) == (404, "model_not_found")
    # No byte of this body is ever sent.
    assert error("/v1/completions", **{"Content-Length": str(2**40)}) == (413, "request_too_large")
    assert error("/v1/completions", b" " * (2**26 + 1)) == (413, "request_too_large")
    assert error("/v1/completions", iter([b" " * 2**20] * 65)) == (413, "request_too_large")
    assert error("/v1/completions", b'{"model": "coder", "a": [' + b"[]," * 20_000_000 + b"1]}") == (
        413,
        "request_too_large",
    )
    assert seen == []


def streams_and_websockets_pass_as_they_come():
    stream = begin("/stream", b'{"model": "coder"}').getresponse()
    assert stream.readline() == b"\n"
    subprocess.run(["systemctl", "reload", "gb10-gateway"], check=True)
    assert routing.replicas(Slot("coder"))["echo"]["requests"] == 1
    release.set()
    assert stream.read() == b"end"
    connection = begin("/silent", b'{"model": "coder"}')
    while len(seen) < 2:
        time.sleep(0.02)
    connection.close()
    assert left.wait(30)
    slow_reader = begin("/large", b'{"model": "coder"}').getresponse()
    time.sleep(1)
    assert slow_reader.read().decode() == LARGE.decode("ascii", "ignore")
    connection = begin("/v1/realtime?model=coder", None, "GET", **WEBSOCKET)  # noqa: F821
    response = connection.getresponse()
    assert is_echoed(connection, response)  # noqa: F821


def memory_stays_bounded_under_many_large_uploads():
    body = b'{"input": "' + b"x" * 8 * 10**6 + b'", "model": "coder"}'
    with ThreadPoolExecutor(256) as pool:
        assert set(pool.map(lambda _: send("/v1/embeddings", body), range(256))) == {arrived(body)}
    pid = subprocess.check_output(["pgrep", "--newest", "-f", "gb10-node router$"], text=True).strip()
    peak = int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    assert peak < 256 * len(body) / 5, peak


if __name__ == "__main__":
    engine = Engine(("127.0.0.1", 0), Handler)
    threading.Thread(target=engine.serve_forever, daemon=True).start()
    try:
        routing.admit(Slot("coder"), {"echo": f"127.0.0.1:{engine.server_port}"})
        globals()[sys.argv[1]]()
    finally:
        routing.admit(Slot("coder"), {}, ["echo"])
