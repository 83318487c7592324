import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_source

MODEL = {"config.json": "{}", "model.safetensors": "weights"}
INDEX = json.dumps({"weight_map": {"a": "model.safetensors", "b": "second.safetensors"}})


def describe(folder):
    return model_source.describe(
        {"name": str(folder), "revision": "main", "draft": None, "files": {}}, model_source.Access({}, True)
    )


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def cache(tmp_path):
    fill(tmp_path, {"refs/main": "c1\n", **{f"blobs/{name}": text for name, text in MODEL.items()}})
    (tmp_path / "snapshots/c1").mkdir(parents=True)
    for name in MODEL:
        (tmp_path / "snapshots/c1" / name).symlink_to(f"../../blobs/{name}")
    return tmp_path


def test_a_cache_folder_means_its_snapshot(cache):
    found = describe(cache)
    assert found["files"] == {
        name: {"size": len(text), "path": f"{cache}/snapshots/c1/{name}"} for name, text in MODEL.items()
    }


def test_a_cache_without_main_needs_one_snapshot(cache):
    (cache / "refs/main").unlink()
    assert describe(cache)["files"]["config.json"]["path"] == f"{cache}/snapshots/c1/config.json"
    (cache / "snapshots/c2").mkdir()
    with pytest.raises(NodeError, match="several revisions"):
        describe(cache)


def test_a_dangling_link_is_named(cache):
    (cache / "blobs/model.safetensors").unlink()
    with pytest.raises(NodeError, match=r"model\.safetensors is a link to nothing"):
        describe(cache)


def test_only_an_edit_of_a_used_file_makes_a_new_model(tmp_path):
    first = describe(fill(tmp_path, MODEL))["id"]
    assert describe(fill(tmp_path, {".git/HEAD": "x", "onnx/model.onnx": "x", "pytorch_model.bin": "x"}))["id"] == first
    assert describe(fill(tmp_path, {"model.safetensors": "other weights"}))["id"] != first


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no such folder"),
        (MODEL | {"model.safetensors": "version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"),
        (MODEL | {"config.json": "{"}, "not valid JSON"),
        (MODEL | {"config.json": "[]"}, "not a JSON object"),
        (MODEL | {"model.safetensors.index.json": INDEX}, "second.safetensors is missing"),
        ({"config.json": "{}", "model.gguf": "x"}, "no safetensors"),
        ({"model.safetensors": "x"}, "no config.json"),
    ],
)
def test_a_folder_that_cannot_be_served(tmp_path, files, message):
    with pytest.raises(NodeError, match=message):
        describe(fill(tmp_path / "model", files))
