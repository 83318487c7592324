"""The whole router on the aiohttp of a Spark, between a client and a stand-in for the rest of the gateway."""

import asyncio
import contextlib
import json
import socket
import tempfile
import time
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import write_json
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import demand, haproxy_config, routing, usage
from ansible_collections.gb10.cluster.plugins.module_utils._node.router import body, exchange, server
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import Slot

CHAT = "/v1/chat/completions"


class Gateway:
    def __init__(self, folder, session):
        self.folder, self.session, self.seen, self.go_on = folder, session, [], asyncio.Event()
        self.set_up()

    def set_up(self, wait=30, ready=("chat",), on_request=False, **outlook):
        models = [{"name": n, "slot": n, "names": [n], "adapters": [], "also": []} for n in ("chat", "coder")]
        routes = {"models": models, "keys": {"a": ["chat", "coder"], "b": ["chat"]}, "wait": wait}
        routes |= {"limits": {"a": {"priority": "low"}, "b": {}}, "slots": {"coder": {"on_request": on_request}}}
        write_json(paths.OUTLOOK, {"slots": outlook})
        write_json(routing.PLACES.routes, routes)
        write_json(self.folder / "replicas.json", {"replicas": {f"{name}|n": "127.0.0.1:9" for name in ready}})

    async def engine(self, request):
        if request.path == "/v1/realtime":
            await (websocket := web.WebSocketResponse()).prepare(request)
            await websocket.send_str(await websocket.receive_str())
            return websocket
        self.seen.append((request.headers, await request.content.read()))
        if request.path == CHAT:
            return web.json_response({"usage": {"prompt_tokens": 2}}, headers={"X-Gb10-Replica": "n"})
        await (stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        await stream.write(b"data: {}\n\n")
        await self.go_on.wait()
        request.transport.abort()
        return stream

    def post(self, model="chat", key="a", path=CHAT, headers=None, **more):
        headers = {"X-Gb10-Key": key} | (headers or {})
        return asyncio.ensure_future(self.session.post(path, json={"model": model, **more}, headers=headers))


@pytest.fixture
def run(monkeypatch):
    async def around(folder, scene):
        ended = asyncio.Event()
        listener = socket.create_server(str(folder / "router"), family=socket.AF_UNIX)
        serving = asyncio.create_task(server.Router(folder, ended).serve(listener))
        connector = aiohttp.UnixConnector(str(folder / "router"), force_close=True)
        async with aiohttp.ClientSession("http://gateway", connector=connector) as session, asyncio.timeout(30):
            engine = web.Server((gateway := Gateway(folder, session)).engine)
            listening = await asyncio.get_running_loop().create_unix_server(engine, folder / "routed.sock")
            with contextlib.closing(listening):
                await scene(gateway)
        ended.set()
        await serving

    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        folder = Path(name)
        monkeypatch.setattr(routing, "PLACES", haproxy_config.Places(folder, folder / "holds", folder, folder))
        for each in ("OUTLOOK", "OWN_USAGE", "USAGE", "LAST_LOAD", "LOCK", "PERSISTENT_LOCK"):
            monkeypatch.setattr(paths, each, folder / each)
        monkeypatch.setattr(paths, "ROUTER_RUN", folder)
        monkeypatch.setattr(server, "_SAVE_SECONDS", 0.02)
        yield lambda scene: asyncio.run(around(folder, scene))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def error(sent):
    answer = await sent
    return answer.status, (await answer.json())["error"]["message"]


@pytest.mark.parametrize("name", ["routes.json", "replicas.json"])
def test_a_damaged_file_stops_no_request(run, name):
    async def scene(gateway):
        assert (await gateway.post()).status == 200
        (gateway.folder / name).write_text("{")
        await asyncio.sleep(0.01)
        assert (await gateway.post()).status == 200

    run(scene)


def test_a_client_cannot_raise_its_priority(run):
    async def scene(gateway):
        assert (await gateway.post(priority=-9, headers={"X-Vllm-Priority": "-9", "X-Gb10-Backend": "x"})).status == 200
        ((headers, sent),) = gateway.seen
        assert (headers.getall("X-Vllm-Priority"), json.loads(sent)["priority"]) == (["2"], 2)
        assert headers.getall("X-Gb10-Backend") == ["replicas-chat"]

    run(scene)
    assert [row[2:] for row in usage.rows(paths.OWN_USAGE)] == [("a", "chat", 1, 2, 0, 0)]


def test_a_large_body_is_edited_on_its_way_from_memory_and_from_the_disk(run, monkeypatch):
    monkeypatch.setattr(body, "_ALL_IN_MEMORY", 2**20)

    async def scene(gateway):
        given = {"text": "é" * 2**19, "priority": 7, "stream": True, "stream_options": None}
        assert (await gateway.post(**given)).status == 200
        options = {"include_usage": True, "continuous_usage_stats": True}
        assert json.loads(gateway.seen[0][1]) == {"model": "chat", **given, "priority": 2, "stream_options": options}

    run(scene)


def test_a_request_waits_for_a_model_that_starts_and_for_no_other(run):
    async def scene(gateway):
        assert await error(gateway.post("coder")) == (503, "The model `coder` is stopped. These serve: chat.")
        gateway.set_up(coder="gave_up")
        assert "given it up" in (await error(gateway.post("coder")))[1]
        listed = await (await gateway.session.get("/v1/models", headers={"X-Gb10-Key": "a"})).json()
        assert [each["id"] for each in listed["data"]] == ["chat"]
        for wait in (0, 0.3):
            gateway.set_up(wait, coder="starting")
            began = time.monotonic()
            assert "not ready" in (await error(gateway.post("coder")))[1] and time.monotonic() - began >= wait
        gateway.set_up(coder="starting")
        assert not (await asyncio.wait([waiting := gateway.post("coder")], timeout=0.3))[0]
        gateway.set_up(ready=["coder"])
        assert (await waiting).headers["X-Gb10-Model"] == "coder"

    run(scene)


def test_only_a_key_that_may_use_a_model_has_it_loaded(run):
    async def scene(gateway):
        gateway.set_up(on_request=True)
        assert (await gateway.post("coder", "b")).status == 403
        await gateway.session.get("/metrics?model=coder", headers={"X-Gb10-Key": "a"})
        assert not demand.is_wanted(Slot("coder"))
        waiting = gateway.post("coder")
        await until(lambda: demand.is_wanted(Slot("coder")))
        demand.note_load(Slot("coder"), {"refusal": "has no room", "refuse_until": time.monotonic() + 60})
        assert "has no room" in (await error(waiting))[1]

    run(scene)


@pytest.mark.parametrize(
    ("module", "limit", "value"), [(exchange, "_ONE_KEYS_WAITING", 1), (body, "_ONE_KEYS_BODIES", 25)]
)
def test_one_key_cannot_fill_the_queue_and_a_client_that_hangs_up_makes_room(
    run, monkeypatch, capsys, module, limit, value
):
    monkeypatch.setattr(module, limit, value)

    async def scene(gateway):
        gateway.set_up(ready=[], chat="starting")
        (refused,), (waiting,) = await asyncio.wait([gateway.post(), gateway.post()], return_when="FIRST_COMPLETED")
        assert (refused.result().status, refused.result().headers["Retry-After"]) == (429, "5")
        waiting.cancel()
        await until(
            lambda: "key=a model=chat method=POST path=/v1/chat/completions status=499" in capsys.readouterr().out
        )
        assert not (await asyncio.wait(later := [gateway.post(), gateway.post(key="b")], timeout=0.3))[0]
        gateway.set_up()
        assert ([(await each).status for each in later], len(gateway.seen)) == ([200, 200], 2)

    run(scene)


def test_a_stream_that_breaks_off_does_so_for_the_client_and_a_websocket_passes(run):
    async def scene(gateway):
        stream = await gateway.post(path="/v1/completions")
        assert await stream.content.readany() == b"data: {}\n\n"
        gateway.go_on.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await stream.read()
        async with gateway.session.ws_connect("/v1/realtime?model=chat", headers={"X-Gb10-Key": "a"}) as websocket:
            await websocket.send_str(message := '{"usage": {"prompt_tokens": 5}}')
            assert await websocket.receive_str() == message

    run(scene)
    assert [row[4:6] for row in usage.rows(paths.OWN_USAGE)] == [(2, 5)]
