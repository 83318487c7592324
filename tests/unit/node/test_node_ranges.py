"""A download in parallel ranges."""

import json
import random
import re
import threading

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import jobs, lockfile, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import download, web

RANGE = 8192
DATA = random.Random(1).randbytes(download.CONNECTIONS * RANGE - 5)


@pytest.fixture(autouse=True)
def small_ranges(monkeypatch):
    monkeypatch.setattr(download, "_LEAST_RANGE", RANGE)


def asked(request):
    first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"]).groups()
    return int(first), int(last or len(DATA) - 1) + 1


def ranged(request, most=None):
    first, end = asked(request)
    headers = {"Content-Range": f"bytes {first}-{end - 1}/{len(DATA)}", "Content-Length": end - first}
    return 206, headers, DATA[first:end][:most]


def fetch(url, folder):
    download.download(web.Client({}), url, folder / "file", len(DATA))
    assert [(path.name, path.read_bytes() == DATA) for path in folder.iterdir()] == [("file", True)]


def test_all_ranges_are_under_way_at_once(serve, tmp_path):
    together = threading.Barrier(download.CONNECTIONS, timeout=60)
    fetch(serve(lambda request: together.wait() is not None and ranged(request))[0], tmp_path)
    assert not together.broken


def test_a_later_run_asks_for_exactly_what_is_missing(serve, tmp_path):
    def cut_and_then_gone(request):
        return (404, {}, b"") if asked(request)[0] % RANGE else ranged(request, 5000)

    with pytest.raises(NodeError, match="404"):
        fetch(serve(cut_and_then_gone)[0], tmp_path)
    missing = json.loads(download.note_of(tmp_path / "file").read_text())["missing"]
    assert any(first % RANGE == 5000 for first, _ in missing)
    spans = []
    fetch(serve(lambda request: spans.append(list(asked(request))) or ranged(request))[0], tmp_path)
    assert sorted(spans) == missing


@pytest.mark.parametrize("status", [200, 206])
def test_a_server_that_ignores_ranges_is_asked_for_the_whole_file_once(serve, tmp_path, status):
    def whole(request):
        sent = {"Content-Range": f"bytes 0-{len(DATA) - 1}/{len(DATA)}"} if status == 206 else {}
        return status if request.headers["Range"] else 200, sent, DATA

    url, seen = serve(whole)
    fetch(url, tmp_path)
    assert [headers["Range"] for headers in seen].count(None) == 1


def test_holes_do_not_count_as_arrived(tmp_path):
    with (tmp_path / "file").open("wb") as stream:
        stream.seek(2**30)
        stream.write(DATA)
    assert len(DATA) <= store.tree_size(tmp_path) < 2**24


@pytest.mark.parametrize(
    ("total", "rate", "words"),
    [
        (3 * 2**30, 2**25, "1.0 GiB of 3.0 GiB, 32.0 MiB/s, 64 s left"),
        (301 * 2**30, 2**25, "1.0 GiB of 301.0 GiB, 32.0 MiB/s, 2.7 h left"),
        (3 * 2**30, 0, "1.0 GiB of 3.0 GiB"),
        (None, 2**20, "1.0 GiB, 1.0 MiB/s"),
    ],
)
def test_progress_has_bytes_rate_and_time_left(total, rate, words):
    assert jobs.amount(2**30, total, rate) == words


@pytest.mark.parametrize(("packages", "most", "parts"), [(20, 8, 8), (2, 8, 2), (0, 8, 0)])
def test_each_wheel_of_a_divided_lock_is_in_one_part(packages, most, parts):
    options = "--extra-index-url https://wheels.example/simple\n"
    lock = options + "".join(lockfile.entry(f"p{number}", "1", f"{number:064x}") for number in range(packages))
    divided = lockfile.divided(lock, most)
    assert [part.startswith(options) for part in divided] == [True] * parts
    assert sorted(each for part in divided for each in lockfile.hashes(part)) == sorted(lockfile.hashes(lock))
