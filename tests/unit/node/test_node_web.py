import base64
import errno
import hashlib
import json
import os
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import errors
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_source
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import download, web

DATA = bytes(range(256)) * 40


def test_a_download_resumes_for_as_long_as_bytes_arrive(serve, tmp_path):
    def cut_short(request):
        rest = DATA[int(request.headers["Range"][6:-1]) :]
        return 206, {"Content-Length": len(rest)}, rest[:1000]

    url, seen = serve(cut_short)
    (tmp_path / "file").write_bytes(DATA[:7])
    download.download(web.Client({}), url, tmp_path / "file", len(DATA))
    assert (tmp_path / "file").read_bytes() == DATA
    assert [headers["Range"] for headers in seen] == [f"bytes={n}-" for n in range(7, len(DATA), 1000)]


def test_a_server_without_ranges_starts_the_file_again(serve, tmp_path):
    url, _ = serve(lambda _: (200, {}, DATA))
    (tmp_path / "file").write_bytes(DATA[:7])
    download.download(web.Client({}), url, tmp_path / "file", len(DATA))
    assert (tmp_path / "file").read_bytes() == DATA


def test_a_whole_file_keeps_its_time_since_a_sealed_folder_may_share_it(serve, tmp_path):
    url, seen = serve(lambda _: (200, {}, DATA))
    (tmp_path / "file").write_bytes(DATA)
    os.utime(tmp_path / "file", (1, 1))
    download.download(web.Client({}), url, tmp_path / "file", len(DATA))
    assert ((tmp_path / "file").stat().st_mtime, seen) == (1, [])


@pytest.mark.parametrize(("status", "tries", "message"), [(503, 4, "Could not fetch"), (404, 1, "status 404")])
def test_only_a_passing_fault_is_tried_again(serve, tmp_path, status, tries, message):
    url, seen = serve(lambda _: (status, {}, b""))
    with pytest.raises(errors.NodeError, match=message):
        download.download(web.Client({}), url, tmp_path / "file", 10)
    assert len(seen) == tries


def test_a_full_disk_is_named(serve):
    url, _ = serve(lambda _: (200, {}, DATA))
    with pytest.raises(OSError) as caught:
        download.download(web.Client({}), url, Path("/dev/full"), len(DATA))
    assert caught.value.errno == errno.ENOSPC
    assert errors.describe(caught.value).startswith("The disk is full while writing /dev/full.")


def test_the_token_stays_with_its_host(serve):
    storage, at_storage = serve(lambda _: (200, {}, DATA))
    hub, at_hub = serve(lambda request: (302, {"Location": "/moved" if request.path == "/" else storage}, b""))
    assert web.Client({}, "hf_secret\n").read(f"{hub}/") == DATA
    assert [headers["Authorization"] for headers in at_hub + at_storage] == ["Bearer hf_secret"] * 2 + [None]


@pytest.mark.parametrize(("written", "meant"), [("me:p%2Fw", b"me:p/w"), ("me:p@w", b"me:p@w"), ("token", b"token:")])
def test_a_login_in_the_address_is_sent_to_its_host_alone(serve, written, meant):
    storage, at_storage = serve(lambda _: (200, {}, DATA))
    home, at_home = serve(lambda request: (302, {"Location": "/moved" if request.path == "/" else storage}, b""))
    assert web.Client({}, "hf_secret").read(home.replace("://", f"://{written}@") + "/") == DATA
    basic = f"Basic {base64.b64encode(meant).decode()}"
    assert [headers["Authorization"] for headers in at_home + at_storage] == [basic, basic, None]


@pytest.mark.parametrize("status", [404, 503])
@pytest.mark.parametrize("password", ["opensesame", "open@sesame", "open/sesame"])
def test_no_error_shows_a_password(serve, password, status):
    url, _ = serve(lambda _: (status, {}, b""))
    with pytest.raises(errors.NodeError) as caught:
        web.Client({}).read(url.replace("://", f"://me:{password}@"))
    assert "open" not in str(caught.value)
    assert "sesame" not in str(caught.value)


def describe(url, token=None):
    downloads = {"env": {"HF_ENDPOINT": url}, "hf_token": token}
    return model_source.describe(
        {"name": "unit/model", "revision": "main", "draft": None, "files": {}}, model_source.Access(downloads, True)
    )


def test_a_hub_that_lists_only_names_is_asked_about_each_file(serve):
    checksum, blob = hashlib.sha256(DATA).hexdigest(), "b" * 40

    def hub(request):
        if request.path.startswith("/api/"):
            names = ("config.json", "model.safetensors", "pytorch_model.bin", ".gitattributes")
            return 200, {}, json.dumps({"sha": "c0", "siblings": [{"rfilename": name} for name in names]}).encode()
        if request.path == "/unit/model/resolve/c0/config.json":
            return 200, {"ETag": f'W/"{blob}"'}, b"{}"
        return 302, {"Location": "/storage", "X-Linked-Etag": f'"{checksum}"', "X-Linked-Size": 99}, b""

    found = describe(serve(hub)[0])
    assert (found["commit"], found["weight_bytes"]) == ("c0", 99)
    assert [entry.pop("hub") for entry in found["files"].values()] == [["unit/model", "c0", n] for n in found["files"]]
    assert found["files"] == {
        "config.json": {"size": 2, "blob": blob},
        "model.safetensors": {"size": 99, "sha256": checksum},
    }


@pytest.mark.parametrize(
    ("status", "code", "token", "message"),
    [
        (401, "GatedRepo", None, "is gated.*set spark_hf_token"),
        (403, "GatedRepo", "hf_secret", "is gated.*spark_hf_token has no access"),
        (404, "RevisionNotFound", None, "no revision 'main'"),
        (401, "", None, "Check the spelling of spark_model"),
        (200, "", None, "not a model description. Check HF_ENDPOINT"),
    ],
)
def test_the_hubs_refusals_say_what_to_do(serve, status, code, token, message):
    url, _ = serve(lambda _: (status, {"X-Error-Code": code}, b"<html>"))
    with pytest.raises(errors.NodeError, match=message):
        describe(url, token)
