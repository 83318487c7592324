import json
from types import SimpleNamespace

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import store
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_source, weight_store
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import model_extras

SHARDS = {"model-1.safetensors": "abc", "model-2.safetensors": "de", "model.safetensors.index.json": "{}"}
CONSOLIDATED = {"consolidated.safetensors": "abcdefg"}
COMMON = {"config.json": "{}", "params.json": "{}", "tekken.json": "{}"}
BOTH = COMMON | SHARDS | CONSOLIDATED
HF = {"load-format": "hf"}


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.setitem(paths.ARTIFACTS, "models", tmp_path / "models")


@pytest.fixture
def hub(serve):
    def answer(request):
        hub.paths.append(request.path)
        files = COMMON | SHARDS if "/plain/" in request.path else BOTH
        listed = [{"rfilename": name, "size": len(text), "blobId": "b" * 40} for name, text in files.items()]
        return 200, {}, json.dumps({"sha": "c0", "siblings": listed} if "/api/" in request.path else {}).encode()

    hub = SimpleNamespace(paths=[], url=serve(answer)[0])
    return hub


@pytest.fixture(params=["hub", "folder"])
def name(request, tmp_path):
    for file, text in BOTH.items():
        store.write_bytes(tmp_path / file, text.encode())
    paths.ARTIFACTS["models"] = tmp_path / ".models"
    return "unit/both" if request.param == "hub" else str(tmp_path)


def describe(hub, name, options, draft=None, is_head=True):
    settings = SimpleNamespace(
        model=name, model_revision="main", draft_model=draft, model_files={}, adapters={}, vllm_args=options
    )
    downloads = {"env": {"HF_ENDPOINT": hub.url}, "hf_token": None}
    return model_source.describe(
        model_extras.request(settings), model_source.Access(downloads, is_head, stores=weight_store.places(None))
    )


def pin(described):
    folder = paths.ARTIFACTS["models"] / described["id"]
    folder.mkdir(parents=True)
    store.write_json(folder / model_source.PIN, described)


@pytest.mark.parametrize(
    ("options", "weights", "size"),
    [
        ({}, CONSOLIDATED, 7),
        ({"load-format": "mistral", "config-format": "mistral", "tokenizer-mode": "mistral"}, CONSOLIDATED, 7),
        ({"tokenizer-mode": "hf"}, CONSOLIDATED, 7),
        ({"load-format": "fastsafetensors", "tokenizer-mode": "mistral"}, SHARDS, 5),
        ({"config-format": "hf"}, SHARDS, 5),
        (HF, SHARDS, 5),
    ],
)
def test_only_the_set_that_vllm_loads_is_fetched_and_counted(hub, name, options, weights, size):
    found = describe(hub, name, options)
    assert (found["files"].keys(), found["weight_bytes"]) == ((COMMON | weights).keys(), size)


def test_the_other_set_is_another_folder_of_the_same_commit(hub):
    pin(first := describe(hub, "unit/both", {}))
    assert describe(hub, "unit/both", {}, is_head=False) == first
    hub.paths.clear()
    assert describe(hub, "unit/both", HF)["id"] != first["id"]
    assert hub.paths[0].startswith("/api/models/unit/both/revision/c0")


def test_a_model_with_one_set_has_one_id(hub):
    ids = {describe(hub, "unit/plain", options)["id"] for options in ({}, HF)}
    assert ids == {model_source.folder_name("unit/plain", "main")}


def test_a_model_that_was_fetched_with_both_sets_is_kept(hub, name, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(model_source, "_one_weight_set", lambda files, _: dict(files))
        pin(fetched := describe(hub, name, {}))
    hub.paths.clear()
    assert describe(hub, name, {}) == fetched
    assert describe(hub, name, HF) == fetched | {"weight_bytes": 5}
    assert hub.paths == []


def test_a_draft_does_not_bring_a_consolidated_file_into_a_folder_of_shards(hub):
    assert not any("consolidated" in file for file in describe(hub, "unit/plain", {}, "unit/both")["files"])
    assert "gb10-draft/consolidated.safetensors" in describe(hub, "unit/both", {}, "unit/both")["files"]
