import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import redactions, spelling
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import keys
from team import CHAT, CODER, EMBED, team

THREE = {"chat": CHAT, "coder": CODER, "embed": EMBED}


def serving(settings):
    return [view.name for view in settings.models if view.serves]


def test_an_entry_goes_over_the_clusters_variables():
    own = {"args": {"max_model_len": 99}, "env": {"B": "own"}, "vllm_version": "0.32", "executor": "native"}
    settings = team({"chat": CHAT, "embed": EMBED | own}, vllm_args={"dtype": "half"}, env={"A": "1", "B": "2"})
    chat, embed = settings.models
    assert (chat.vllm_args, chat.env, chat.members) == ({"dtype": "half"}, {"A": "1", "B": "2"}, ["spark1", "spark2"])
    assert embed.vllm_args == {"dtype": "half", "max-model-len": 99, "gpu-memory-utilization": 0.1}
    assert (embed.env, embed.vllm_version, embed.executor) == ({"A": "1", "B": "own"}, "0.32.0", "native")


def test_numbers_in_an_entry_are_passed_as_typed():
    models = spelling.load("a: {model: x/y, memory: 0.10, env: {ARCH: 12.10}, aliases: [4.0, 007]}")
    (view,) = team(models).models
    assert (view.env, view.aliases, view.vllm_args["gpu-memory-utilization"]) == (
        {"ARCH": "12.10"},
        ("4.0", "007"),
        0.1,
    )


def test_each_model_has_its_own_preset_or_image():
    embed, boxed = team({"embed": {"model": "qwen3-embedding-0.6b"}, "boxed": EMBED | {"image": "a/b:1"}}).models
    assert (embed.model, embed.replica_size, embed.runtime) == ("Qwen/Qwen3-Embedding-0.6B", 1, "venv")
    assert (boxed.preset, boxed.runtime, boxed.image) == (None, "container", "a/b:1")


@pytest.mark.parametrize(
    ("models", "variables", "complaint"),
    [
        (THREE, {}, "chat and coder would both answer to 'default'"),
        ({"chat": CHAT, "embed": EMBED | {"aliases": ["chat"]}}, {}, "both answer to 'chat'"),
        ({"chat": CHAT, "embed": EMBED | {"adapters": {"default": "a/b"}}}, {}, "both answer to 'default'"),
        ({"a": EMBED | {"args": {"served-model-name": "b"}}, "b": EMBED}, {}, "both answer to 'b'"),
        ({"a.b": EMBED, "a_b": EMBED}, {}, "whose units would have one name"),
        ({"chat": CHAT | {"nodes": ["spark9"]}}, {}, "chat: nodes has 'spark9', and the inventory has spark1, spark2"),
        ({"chat": CHAT | {"nodes": []}}, {}, "nodes is empty"),
        ({"chat": CHAT}, {"model": "x/y"}, "spark_models and spark_model are both set"),
        ({"chat": CHAT}, {"recipe": "r.yaml"}, "spark_models and spark_recipe are both set"),
        (None, {"model": ["x/y", "x/z"]}, "Several go into spark_models"),
        (["x/y"], {}, "spark_models must be a mapping"),
        ({}, {}, "takes from 1 to 16"),
        ({f"m{n}": EMBED for n in range(17)}, {}, "takes from 1 to 16"),
        ({"chat": "org/chat"}, {}, "must be a mapping"),
        ({"chat": {"nodes": ["spark1"]}}, {}, "either model or recipe"),
        ({"chat": CHAT | {"alias": "x"}}, {}, "Did you mean aliases"),
        ({"chat": CHAT | {"memory": 10}}, {}, "must be a fraction"),
        ({"chat": EMBED | {"args": {"gpu-memory-utilization": 0.2}}}, {}, "both memory and gpu-memory-utilization"),
        ({"chat": CHAT | {"args": {"port": 1}}}, {}, "chat: args cannot set port"),
        ({"chat": CHAT | {"vllm_version": 0.3}}, {}, "put it in quotes"),
        ({"chat": CHAT | {"model": "gemma-4-31"}}, {}, "chat: .*Did you mean gemma-4-31b"),
        ({"my chat": CHAT}, {}, "A name has up to 40 letters"),
        ({"chat": CHAT | {"aliases": ["a\nb"]}}, {}, "aliases has"),
        ({"chat": CHAT}, {"serve": ["chta"]}, "spark_serve names 'chta', and spark_models has chat"),
        (None, {"serve": ["chat"]}, "there is no spark_models"),
        ({"chat": CHAT}, {"only": ["embed"]}, "spark_only names 'embed'"),
        ({"chat": CHAT}, {"api_keys": {"a": {"models": ["embed"]}}}, "The key a of spark_api_keys names 'embed'"),
        (None, {"api_keys": {"a": {"models": []}}}, "not empty"),
        (None, {"api_keys": {"a": {"access": "all"}}}, "api or metrics"),
        (None, {"api_keys": {"a": "planted-secret"}}, "must give a a mapping"),
        (None, {"api_keys": {"a": {"key": "planted secret"}}}, "not printable ASCII"),
        (None, {"api_keys": {"a": {"key": "planted"}}, "api_key": "planted"}, "same key as spark_api_key"),
        (None, {"api_keys": {"a b": {}}}, "has the name 'a b'"),
        (None, {"api_keys": {"main": {}}}, "which the log uses"),
    ],
)
def test_a_slip_gets_one_message_without_secrets(models, variables, complaint):
    with pytest.raises(Refusal, match=complaint) as refusal:
        team(models, **variables)
    assert len(refusal.value.problems) == 1
    assert "planted" not in str(refusal.value)


def test_the_secrets_of_every_model_and_key_are_blanked():
    settings = team({"embed": EMBED | {"env": {"X": "in-a-model"}}}, api_keys={"a": {"key": "in-a-key"}})
    hidden = redactions.of(settings, "spark2")
    assert "in-a-key" in hidden["secrets"] and "in-a-model" in hidden["variables"]


def chosen(api_keys, earlier=None, seed="one", rotate=()):
    """Return the keys that two nodes get, of which the second has `earlier`."""
    fresh = {name: f"{name}-{seed}" for name in ("api_key", "engine_key", "ray_token", "seed")}
    held = {
        name: {"value": each.value, "lineage": each.lineage, "written": 1}
        for name, each in (earlier.choices if earlier else {}).items()
    }
    node = {"fresh": fresh, "rotate": rotate, "running": [], "cluster": []}
    return keys.choose(team(None, api_keys=api_keys), {"spark1": node | {"held": {}}, "spark2": node | {"held": held}})


def test_a_named_key_is_made_once_and_revoked_with_its_line():
    first = chosen({"a": {}, "b": None, "c": {"key": "given"}})
    values = first.for_nodes()
    assert (len({values[name] for name in ("api_key", "keys/a", "keys/b")}), values["keys/c"]) == (3, "given")
    second = chosen({"a": {}, "b": {}}, first, "two", rotate=["keys/b"])
    assert (second.for_nodes()["keys/a"], "keys/c" in second.for_nodes()) == (values["keys/a"], False)
    assert (second.changing(), second.news()[-1]) == (["keys/b"], "The key c is revoked.")
    assert chosen({"c": {}}, second, "three").for_nodes()["keys/c"] != "given"
