import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.router import catalogue, model_field
from ansible_collections.gb10.cluster.plugins.module_utils._node.router.catalogue import Catalogue, Model, Refused
from hypothesis import given, strategies

VALUES = strategies.recursive(
    strategies.none() | strategies.integers() | strategies.text() | strategies.just('"model": "decoy"'),
    lambda inner: strategies.lists(inner) | strategies.dictionaries(strategies.sampled_from(["model", "a"]), inner),
    max_leaves=6,
)


@given(VALUES, strategies.text(max_size=20), VALUES, strategies.booleans(), strategies.sampled_from([None, 1]))
def test_the_field_is_the_one_that_a_json_parser_sees(before, name, after, ascii_only, indent):
    body = json.dumps({"a": before, "model": name, "b": after}, ensure_ascii=ascii_only, indent=indent).encode()
    found, start, end = model_field.find(body, None)
    assert found == name
    assert json.loads(body[:start] + b'"new"' + body[end:]) == {"a": before, "model": "new", "b": after}


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (b'{"model": "a", "mod\\u0065l": "b"}', "b"),
        (b'\xef\xbb\xbf {"model":"a"}\r\n', "a"),
        (b'{"model": null}', ""),
        (b'{"messages": [{"model": "inner"}]}', None),
        (b"{ }", None),
    ],
)
def test_bodies_as_clients_send_them(body, name):
    assert (model_field.find(body, None) or [None])[0] == name


@pytest.mark.parametrize(
    "body",
    [b"hello", b"[]", b"{", b'{"model": "a"', b'{"model": "a",}', b'{"model": "a"} x', b'{"model": 1}', b"{1: 2}",
     b'{"a": ' + b"[" * 10**5, b'{"model": "' + b"x" * 2000 + b'"}', b'{"model": "\xff"}'],
    ids=range(11),
)  # fmt: skip
def test_anything_but_a_json_object_is_refused(body):
    with pytest.raises(ValueError):
        model_field.find(body, None)


def test_a_form_names_its_model_before_or_after_the_file():
    boundary = model_field.boundary_of('Multipart/Form-Data; boundary="x y"')
    sound = (
        b'--x y\r\nContent-Disposition: form-data; name="file"; filename="model"\r\n\r\nname="model"\r\n\r\nRIFF\r\n'
    )
    field = b'--x y\r\ncontent-disposition: form-data; name="model"\r\n\r\nwhisper\r\n'
    for body in (sound + field + b"--x y--\r\n", field + sound + b"--x y--"):
        name, start, end = model_field.find(body, boundary)
        assert (name, body[start:end]) == ("whisper", b"whisper")
    assert model_field.find(sound + b"--x y--", boundary) is None
    with pytest.raises(ValueError, match="does not end"):
        model_field.find(sound + field, boundary)


def model(name, *aliases, serves=True, held=False, slot=None):
    replicas = {"spark1": "10.0.0.1:1"} if serves else {}
    return Model(
        name, name if slot is None else slot, [name, *aliases], [f"{name}-lora"], [f"org/{name}"], replicas, held
    )


def choose(models, name, key="main"):
    try:
        return Catalogue(models, {"main": ["chat", "coder", "embed"], "indexer": ["embed"]}).choose(key, name).name
    except Refused as refusal:
        return refusal.status, refusal.body["error"]["message"]


def test_a_name_leads_to_the_model_that_serves():
    models = [model("chat", "default", serves=False), model("coder", "default"), model("embed")]
    assert {choose(models, name) for name in ("coder", "default", "coder-lora", "org/coder", "")} == {"coder"}
    assert choose(models, "chat") == (503, "The model `chat` is not serving now.")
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
