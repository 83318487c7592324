import hashlib
import json
import zipfile

import pytest

from lab.mirror.apt import Apt
from lab.mirror.digests import Digests
from lab.mirror.hub import Hub
from lab.mirror.index import Index
from lab.mirror.reply import byte_range


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "hub/org/model"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("")
    (folder / "model.safetensors").write_bytes(b"weights")
    return folder


@pytest.fixture
def hub(tmp_path, model):
    return Hub("http://hub.invalid", {}, tmp_path / "hub", Digests(tmp_path / "digests"))


def describe(hub):
    return json.loads(hub.answer("/api/models/org/model/revision/main", {"blobs": "true"}, "").body)


def test_small_files_have_git_ids_and_weights_have_sha256(hub):
    config, weights = describe(hub)["siblings"]
    assert config == {"rfilename": "config.json", "size": 0, "blobId": "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"}
    assert weights["lfs"]["sha256"] == hashlib.sha256(b"weights").hexdigest()


def test_changing_a_file_retires_the_commit(hub, model):
    path = f"/org/model/resolve/{describe(hub)['sha']}/config.json"
    assert hub.answer(path, {}, "").status == 200
    (model / "config.json").write_text("{}")
    assert hub.answer(path, {}, "").headers["X-Error-Code"] == "RevisionNotFound"


@pytest.mark.parametrize(("authorization", "status"), [("", 401), ("Bearer wrong", 403), ("Bearer right", 200)])
def test_a_gated_model_needs_its_token(hub, model, authorization, status):
    (model / ".token").write_text("right\n")
    assert hub.answer("/org/model/resolve/main/config.json", {}, authorization).status == status
    assert len(describe(hub)["siblings"]) == 2


def test_the_index_gives_hashes_and_metadata(tmp_path):
    wheel = tmp_path / "My_Tool-1+cpu-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("my_tool-1+cpu.dist-info/METADATA", "Name: my-tool\n")
    index = Index([tmp_path], Digests(tmp_path / "digests"))
    assert f"#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}" in index.listing("my-tool").body.decode()
    assert index.package(f"{wheel.name}.metadata").body == b"Name: my-tool\n"
    assert index.listing("other").status == 404


@pytest.mark.parametrize("path", ["private", "pool/../private"])
def test_apt_forwards_only_archive_paths(tmp_path, path):
    (tmp_path / "upstream/pool").mkdir(parents=True)
    (tmp_path / "upstream/private").write_text("x")
    assert Apt((tmp_path / "upstream").as_uri(), tmp_path / "cache", {}).answer(path).status == 404


@pytest.mark.parametrize(
    ("header", "span"),
    [("", None), ("bytes=4-", range(4, 10)), ("bytes=2-99", range(2, 10)), ("bytes=-3", range(7, 10))],
)
def test_ranges(header, span):
    assert byte_range(header, 10) == span
