from ansible_collections.gb10.cluster.plugins.module_utils._node.router import catalogue
from ansible_collections.gb10.cluster.plugins.module_utils._node.router.catalogue import Catalogue, Model
from ansible_collections.gb10.cluster.plugins.module_utils._node.router.refusals import Refused


def model(name, *aliases, serves=True, held=False, slot=None):
    replicas = {"spark1": "10.0.0.1:1"} if serves else {}
    names = ([name, *aliases], [f"{name}-lora"], [f"org/{name}"])
    ready, obstacle = [] if held else list(replicas), "" if serves else "is stopped"
    return Model(name, name if slot is None else slot, *names, replicas, ready, obstacle)


def choose(models, name, key="main"):
    try:
        return Catalogue(models, {"main": ["chat", "coder", "embed"], "indexer": ["embed"]}).choose(key, name).name
    except Refused as refusal:
        return refusal.status, refusal.body["error"]["message"]


def test_a_name_leads_to_the_model_that_serves():
    models = [model("chat", "default", serves=False), model("coder", "default"), model("embed")]
    assert {choose(models, name) for name in ("coder", "default", "coder-lora", "org/coder", "")} == {"coder"}
    assert choose([models[0], model("coder", "default", held=True)], "default") == "coder"
    assert choose([model("chat", "default", held=True), models[1]], "default") == "coder"


def test_a_key_neither_uses_nor_hears_of_other_models():
    models = [model("chat", "default"), model("embed")]
    assert choose(models, "", "indexer") == "embed"
    assert choose(models, "x", "indexer") == (404, "The model `x` does not exist. The models are: embed, embed-lora.")
    assert {choose(models, name, "indexer")[0] for name in ("chat", "default", "chat-lora", "org/chat")} == {403}
    assert choose(models, "embed", "revoked")[0] == 403


def test_without_a_name_or_a_default_the_model_that_was_there_first_answers():
    assert choose([model("embed"), model("chat", slot="")], "") == "chat"
    assert choose([model("embed"), model("chat")], "")[0] == 400


def test_a_name_is_replaced_only_for_an_engine_that_is_older_than_it():
    chat, cards = (
        model("chat", "default"),
        {"old-lora": {"parent": "x"}, "org/chat": {"max_model_len": 9}, "default": {}},
    )
    asked = ("chat", "default", "chat-lora", "")
    assert [catalogue.name_for_engine(chat, name, cards) for name in asked] == ["org/chat", *asked[1:]]
    first, *_ = catalogue.listing(chat, cards)
    assert (first["id"], first["max_model_len"]) == ("chat", 9)


def test_the_longest_alias_with_a_star_takes_a_name_that_no_model_has():
    models = [model("chat", "claude-*", "claude-haiku-old"), model("coder", "claude-haiku-*"), model("embed")]
    asked = ("claude-opus-9", "claude-haiku-9", "claude-haiku-old", "claude-", "embed")
    assert [choose(models, name) for name in asked] == ["chat", "coder", "chat", "chat", "embed"]
    assert (choose(models, "gpt")[0], choose(models, "claude-1", "indexer")[0]) == (404, 403)
    assert {catalogue.name_for_engine(models[0], "claude-9", cards) for cards in ({}, {"chat": {}})} == {"chat"}
    assert [entry["id"] for entry in catalogue.listing(models[1], {})] == ["coder", "coder-lora"]


def test_the_only_models_engine_judges_the_names_that_we_do_not_know():
    only = model("chat")
    assert (choose([only], "new-lora"), catalogue.name_for_engine(only, "new-lora", {"chat": {}})) == (
        "chat",
        "new-lora",
    )
