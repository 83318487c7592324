import errno
import hashlib
import http.client
import json
import re
import sys

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.diagnostics import observe
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_job
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import download, fetching, web

DATA = bytes(range(256)) * 40
WHOLE = (200, {}, DATA)
WANTED = {"name": "unit/model", "revision": "main", "draft": None, "files": {}}


@pytest.fixture
def job(tmp_path, monkeypatch):
    for name in ("LOGS", "STATUS"):
        monkeypatch.setattr(paths, name, tmp_path)
    monkeypatch.setitem(paths.ARTIFACTS, "models", tmp_path)
    return jobs.Job("model", {}, {"env": {}, "hf_token": None})


def stage(job, url):
    entry = {"size": len(DATA), "sha256": hashlib.sha256(DATA).hexdigest(), "hub": ["unit/model", "c0", "weights"]}
    description = {"name": "unit/model", "commit": "c0", "files": {"weights": entry}}
    job.spec = {"model": {"kind": "models", "id": "m", "from": None}, "description": description}
    job.downloads["env"]["HF_ENDPOINT"] = url
    model_job.stage(job)
    return (paths.ARTIFACTS["models"] / "m/weights").read_bytes()


def test_weights_outlast_ten_minutes_without_network_twice_and_say_so(serve, clock, job):
    def hub(request):
        rest = DATA[int(request.headers.get("Range", "bytes=0-")[6:-1]) :]
        if clock.now >= 600 and rest == DATA:
            return 200, {"Content-Length": len(DATA)}, DATA[:100]
        return (206, {}, rest) if clock.now >= 1250 else None

    shown = []
    clock.on_sleep = lambda: shown.append(jobs.status("model")["step"])
    url, seen = serve(hub)
    assert stage(job, url) == DATA
    assert f"waiting for {url[7:]} for up to 15 minutes (Remote end closed" in shown[0]
    assert "waiting" not in jobs.status("model")["step"]
    assert len(seen) < 60


def test_an_outage_that_does_not_end_is_given_up(serve, clock, job):
    with pytest.raises(NodeError, match=r"for 15 minutes\. The head needs to reach"):
        stage(job, serve(lambda _: None)[0])
    assert clock.now <= 900


def test_a_lost_route_in_the_middle_of_a_file_is_an_outage(serve, monkeypatch, tmp_path):
    read = http.client.HTTPResponse.read

    def once(*_):
        monkeypatch.setattr(http.client.HTTPResponse, "read", read)
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    monkeypatch.setattr(http.client.HTTPResponse, "read", once)
    download.download(web.Client({}), serve(lambda _: WHOLE)[0], tmp_path / "file", len(DATA))
    assert (tmp_path / "file").read_bytes() == DATA


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"RateLimit": '"api";r=0;t=255', "RateLimit-Policy": '"fixed window";"api";q=500;w=300'}, 255),
        (429, {"ratelimit": '"api";r=9;t=280, "resolvers"; t=40; r=0'}, 40),
        (429, {"Retry-After": 1200, "RateLimit": '"api";r=0;t=55'}, 1200),
        (503, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT", "Date": "Wed, 21 Oct 2015 07:26:00 GMT"}, 120),
    ],
)
def test_the_next_request_comes_when_the_server_asks(serve, clock, status, headers, seconds):
    url, seen = serve(lambda _: (status, headers, b"") if clock.now < seconds else WHOLE)
    assert web.Client({}).read(url) == DATA
    assert (clock.now, len(seen)) == (seconds + 1, 2)


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "soon", "RateLimit": "r=0"}, {"Retry-After": -5}])
def test_a_rate_limit_without_a_readable_time_is_waited_out(serve, clock, headers):
    url, seen = serve(lambda _: (429, headers, b"") if clock.now < 300 else WHOLE)
    assert web.Client({}).read(url) == DATA
    assert len(seen) < 20


def test_a_wait_of_hours_is_left_to_the_owner(serve, clock):
    with pytest.raises(NodeError, match=r"429, and it asks to come back in 360 minutes\. Run again later"):
        web.Client({}).read(serve(lambda _: (429, {"Retry-After": 21600}, b""))[0])
    assert clock.now == 0


def test_an_expired_address_is_signed_again(serve, job):
    storage, at_storage = serve(lambda request: WHOLE if request.path == "/?signed=2" else (403, {}, b""))
    hub, at_hub = serve(lambda _: (302, {"Location": f"{storage}/?signed={len(at_hub)}"}, b""))
    assert stage(job, hub) == DATA
    assert len(at_storage) == 2


@pytest.mark.parametrize("status", [403, 404])
def test_storage_that_refuses_is_named_and_the_model_is_not_blamed(serve, clock, job, status):
    storage, _ = serve(lambda _: (status, {}, b""))
    with pytest.raises(NodeError, match=f"{storage[7:]}.*{status}") as caught:
        stage(job, serve(lambda _: (302, {"Location": f"{storage}/?signature"}, b""))[0])
    assert "not found" not in str(caught.value)
    assert "signature" not in str(caught.value)
    assert clock.now < 10


def preflight(url):
    """Call the node as the controller does. Returns what it found, and the waits that were shown."""
    request, downloads = {"model": WANTED, "nccl_archive": None}, {"env": {"HF_ENDPOINT": url}, "hf_token": None}
    waiting, shown = None, []
    while True:
        try:
            return observe._sources(request, observe.Access(downloads, True, observe._retry_policy(waiting)), []), shown
        except observe.Postponed as pause:
            waiting = json.loads(json.dumps(pause.waiting))
            shown.append(str(pause))


def test_the_preflight_shows_a_rate_limit_and_outlasts_an_outage_after_it(serve, clock):
    files = [{"rfilename": name, "size": 2, "blobId": "b" * 40} for name in ("config.json", "model.safetensors")]

    def hub(request):
        if clock.now < 800:
            return (429, {"RateLimit": '"api";r=0;t=199'}, b"") if clock.now < 199 else None
        return 200, {}, json.dumps({"sha": "c0", "siblings": files} if "/api/" in request.path else {}).encode()

    url, _ = serve(hub)
    found, shown = preflight(url)
    assert found["model"]["commit"] == "c0"
    assert shown[0] == f"waiting for {url[7:]} 3 minutes, as it asks (HTTP status 429)"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "needs to reach that address"),
        ((503, {}, b"A proxy cannot resolve it"), "needs to reach that address"),
        ((404, {"X-Error-Code": "RepoNotFound"}, b""), "Check the spelling"),
        ((403, {}, b""), "Access to unit/model was denied.*no proxy or firewall"),
    ],
)
def test_the_preflight_refuses_a_mistake_within_seconds(serve, clock, answer, message):
    found, _ = preflight(serve(lambda _: answer)[0])
    assert re.search(message, found["model_error"])
    assert clock.now < 10


def program(job, clock, addresses, output, seconds, **more):
    """Run a program that fails with `output` until `seconds` have passed."""
    mended = paths.LOGS / "mended"
    clock.on_sleep = lambda: clock.now >= seconds and mended.touch()
    script = "import os, sys; sys.exit(0 if os.path.exists(sys.argv[1]) else sys.argv[2])"
    fetching.stream(job, addresses, [sys.executable, "-IS", "-c", script, mended, output], "It failed.", {}, **more)


@pytest.mark.parametrize(
    "output",
    [
        "WARNING: Retrying after connection broken by 'NewConnectionError([Errno -3] Temporary failure in name res",
        "error: Failed to fetch\n  Caused by: error sending request for url",
        "fatal: unable to access 'https://git.example/': Could not resolve host: git.example",
        "fatal: unable to access 'https://git.example/': The requested URL returned error: 429",
    ],
)
def test_a_program_is_run_again_through_ten_minutes(serve, clock, job, output):
    url, _ = serve(lambda _: None if clock.now else WHOLE)
    program(job, clock, [url], output, 600)
    assert 600 <= clock.now < 700


def test_a_program_that_hides_a_rate_limit_waits_as_the_host_asks(serve, clock, job):
    url, _ = serve(lambda _: (429, {"Retry-After": 100}, b""))
    program(job, clock, [url], "ERROR: No matching distribution found for uv", 0)
    assert clock.now == 101


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        (None, "Could not resolve host"),
        (WHOLE, "fatal: couldn't find remote ref v9"),
        (WHOLE, "error sending request: invalid peer certificate"),
    ],
)
def test_a_programs_mistyped_host_or_own_error_ends_it_within_seconds(serve, clock, job, answer, output):
    with pytest.raises(NodeError, match=f"(?s)It failed.*{output}"):
        program(job, clock, [serve(lambda _: WHOLE)[0], serve(lambda _: answer)[0]], output, 600)
    assert clock.now < 10


def test_a_pull_is_patient_once_the_registry_has_answered(clock, job):
    error = "dial tcp: lookup registry.example: no such host"
    with pytest.raises(NodeError, match="no such host"):
        program(job, clock, ["registry.example"], error, 600, answer="Pulling from")
    assert clock.now < 10
    program(job, clock, ["registry.example"], f"1: Pulling from vllm\n{error}", 600, answer="Pulling from")
    assert clock.now >= 600
