import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import models, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.stored_files import row_of
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine.start_order import StartingModel, patience
from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import haproxy_config, routing
from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_source
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import pruning
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths, unit_names
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST, Slot
from team import CHAT, EMBED, planned, team


def test_no_slots_container_lies_inside_anothers_slice():
    names = [unit_names.slice_of(Slot(name).unit("vllm-serve")).removesuffix(".slice") for name in ("", "a", "a-b")]
    assert not [(one, other) for one in names for other in names if other.startswith(f"{one}-")]


def test_a_slots_files_are_known_to_the_table_with_their_slot():
    files = [Slot("a-b").own(path) for path in (paths.DEPLOYMENT, paths.HISTORY, paths.SECRET_ENV, paths.OWNER_ENV)]
    assert {row_of(path).slot_of(path) for path in files} == {Slot("a-b")}
    assert row_of(paths.DEPLOYMENT).slot_of(paths.DEPLOYMENT) == FIRST


def test_a_name_leads_to_the_first_slot_if_its_label_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "MODEL", tmp_path / "model.json")
    store.write_json(paths.MODEL, {"name": "chat", "number": 0, "memory": 0.5})
    (tmp_path / "model-e_5.json").touch()
    assert (models.slot_of("chat"), models.slot_of("e.5"), models.slots_in_use()) == (
        FIRST,
        Slot("e_5"),
        [FIRST, Slot("e_5")],
    )


def test_pruning_keeps_what_any_model_runs_ran_before_or_is_staged_for(tmp_path, monkeypatch):
    for name in ("RELEASES", "CACHE"):
        monkeypatch.setattr(paths, name, tmp_path / name)
    monkeypatch.setattr(paths, "MODEL", tmp_path / "model.json")
    monkeypatch.setattr(pruning.artifact, "receipt", lambda folder: {"packages": None} if folder.is_dir() else None)
    monkeypatch.setattr(pruning.prune, "prune", lambda _: [])
    (tmp_path / "model-embed.json").touch()
    for name in "abcde":
        (paths.RELEASES / name).mkdir(parents=True)
    for link, target in (("current", "a"), ("current-embed", "b"), ("previous-embed", "c")):
        (paths.RELEASES / link).symlink_to(target)
    assert pruning.remove_unused(["d"]) == ["e"]


def test_the_larger_goes_first_and_nobody_waits_long_for_one_that_may_be_waiting_too():
    def waits(own, other, **state):
        return patience(StartingModel("a", own, 900), StartingModel("b", other, 1800, **state))

    assert (waits(0.1, 0.7), waits(0.7, 0.1), waits(0.5, 0.5)) == (120, 0, 0)
    assert (waits(0.1, 0.7, loading=True), waits(0.7, 0.1, loading=True, unhindered=True)) == (1800, 1800)
    assert waits(0.7, 0.1, loading=True) == 120


def test_the_gateway_keeps_the_replicas_and_holds_of_models_on_one_node_apart(tmp_path, monkeypatch):
    places = haproxy_config.Places(*(tmp_path / name for name in ("etc", "run", "sockets", "holds")))
    monkeypatch.setattr(routing, "PLACES", places)
    monkeypatch.setattr(routing, "UNIT_FILE", tmp_path / "gateway.service")
    for slot, port in (("chat", 1), ("embed", 2)):
        routing.admit(Slot(slot), {"spark1": f"10.0.0.1:{port}"})
    routing.hold(Slot("embed"), ["spark1"])
    found = {name: routing.replicas(Slot(name)) for name in ("", "chat", "embed")}
    assert [[each["held"] for each in replicas.values()] for replicas in found.values()] == [[], [False], [True]]
    template = planned(team({"chat": CHAT, "embed": EMBED})).setup["spark1"].gateway["config"]
    config = haproxy_config.with_replicas(template, routing.all_addresses())
    _, chat, embed = config.partition("\nbackend metrics_")[0].split("\nbackend replicas-")
    assert [(":1 weight" in text, ":2 weight" in text) for text in (chat, embed)] == [(True, False), (False, True)]
    assert haproxy_config.with_replicas(config, routing.all_addresses()) == config
    places.config.write_text(config)
    with pytest.raises(NodeError, match="does not know this model"):
        routing.admit(Slot("unknown"), {"spark1": "10.0.0.1:3"})


@pytest.fixture
def folders(tmp_path):
    files = {
        "base/config.json": "{}",
        "base/model.safetensors": "weights",
        "lora/adapter_config.json": json.dumps({"r": 32}),
        "lora/adapter_model.safetensors": "w",
        "lora/checkpoint-5/optimizer.pt": "large",
        "words/a/b.txt": "b",
        "words/.git/HEAD": "x",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def describe(name="base", adapter="lora"):
        wanted = {"name": str(tmp_path / name), "revision": "main", "draft": None}
        wanted["files"] = {"words": {"url": str(tmp_path / "words"), "sha256": None}}
        return model_source.describe(
            wanted | {"adapters": {"sql": str(tmp_path / adapter)}}, model_source.Access({}, True)
        )

    return describe


def test_adapters_and_folders_travel_in_the_models_folder(folders, tmp_path):
    found = folders()
    assert sorted(name for name in found["files"] if "/" in name) == [
        "gb10-adapters/sql/adapter_config.json",
        "gb10-adapters/sql/adapter_model.safetensors",
        "gb10-files/words/a/b.txt",
    ]
    assert (found["lora_rank"], found["weight_bytes"]) == (32, len("weights"))
    (tmp_path / "words/new").write_text("new")
    assert folders()["id"] != found["id"]


@pytest.mark.parametrize(("pattern", "rank"), [({"q_proj": 8, "v_proj": 128}, 128), ({"q_proj": 8}, 32), (None, 32)])
def test_an_adapters_rank_is_the_largest_of_its_modules(folders, tmp_path, pattern, rank):
    (tmp_path / "lora/config.json").write_text("{}")  # some trainers save the base's beside it
    (tmp_path / "lora/adapter_config.json").write_text(json.dumps({"r": 32, "rank_pattern": pattern}))
    assert folders()["lora_rank"] == rank


def test_an_adapter_that_was_pinned_with_r_alone_gets_its_largest_rank(folders, tmp_path):
    key, config = model_source.folder_name("org/sql", "main"), {"r": 8, "rank_pattern": {"v_proj": 64}}
    part = {"id": key, "name": "org/sql", "commit": "c", "folder": None, "files": {}, "lora_rank": 8}
    (tmp_path / "store/one").mkdir(parents=True)
    (tmp_path / "store/one" / paths.RECEIPT).write_text("{}")
    pin = {"format": 1, "parts": {key: part | {"config": json.dumps(config)}}}
    (tmp_path / "store/one" / paths.PIN).write_text(json.dumps(pin))
    wanted = {"name": str(tmp_path / "base"), "revision": "main", "draft": None, "files": {}}
    access = model_source.Access({}, True, stores=[tmp_path / "store"], caches=[])
    assert model_source.describe(wanted | {"adapters": {"sql": "org/sql"}}, access)["lora_rank"] == 64


def test_a_model_and_an_adapter_are_not_taken_for_each_other(folders):
    with pytest.raises(NodeError, match="is not a LoRA adapter"):
        folders(adapter="base")
    with pytest.raises(NodeError, match="is a LoRA adapter"):
        folders(name="lora")
