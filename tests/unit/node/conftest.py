import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs, retries
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import caches, fetching


@pytest.fixture
def node_folders(monkeypatch, tmp_path):
    for name in ("STATUS", "LOGS", "SPARES"):
        (tmp_path / name).mkdir()
        monkeypatch.setattr(paths, name, tmp_path / name)
    (tmp_path / "state/models").mkdir(parents=True)
    monkeypatch.setitem(paths.ARTIFACTS, "models", tmp_path / "state/models")
    monkeypatch.setattr(paths, "STORE", tmp_path / "store.json")
    monkeypatch.setattr(caches, "_FICLONE", 0)  # as on ext4, whatever the tests run on


@pytest.fixture
def clock(monkeypatch):
    """The time of the downloads, which passes only when they sleep. `on_sleep` sees each pause."""
    clock = SimpleNamespace(now=0, time=time.time, on_sleep=lambda: None)

    def sleep(seconds):
        clock.on_sleep()
        clock.now += seconds

    clock.sleep, clock.monotonic = sleep, lambda: clock.now
    for module in (fetching, jobs, observe, retries):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def serve(clock):
    """Start a loopback server that answers with `reply(request)`: a status, headers and a body, or None to hang up."""
    servers = []

    def start(reply):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                seen.append(self.headers)
                if not (answer := reply(self)):
                    return
                status, headers, body = answer
                self.send_response_only(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}", seen

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
