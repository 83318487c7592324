import contextlib
import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.router import fields
from hypothesis import given, strategies

VALUES = strategies.recursive(
    strategies.none() | strategies.integers() | strategies.text() | strategies.just('"model": "decoy"'),
    lambda inner: strategies.lists(inner) | strategies.dictionaries(strategies.sampled_from(["model", "a"]), inner),
    max_leaves=6,
)


@given(VALUES, strategies.text(max_size=20), VALUES, strategies.booleans(), strategies.sampled_from([None, 1]))
def test_the_field_is_the_one_that_a_json_parser_sees(before, name, after, ascii_only, indent):
    body = json.dumps({"a": before, "model": name, "b": after}, ensure_ascii=ascii_only, indent=indent).encode()
    found = fields.read(body, "")
    assert found.model == name
    start, end = found.spans["model"]
    assert json.loads(body[:start] + b'"new"' + body[end:]) == {"a": before, "model": "new", "b": after}


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (b'{"model": "a", "mod\\u0065l": "b"}', "b"),
        (b'\xef\xbb\xbf {"model":"a"}\r\n', "a"),
        (b'{"model": null}', ""),
        (b'{"messages": [{"model": "inner"}]}', ""),
        (b"{ }", ""),
    ],
)
def test_bodies_as_clients_send_them(body, name):
    assert fields.read(body, "").model == name


@pytest.mark.parametrize(
    "body",
    [b"hello", b"[]", b"{", b'{"model": "a"', b'{"model": "a",}', b'{"model": "a"} x', b'{"model": 1}', b"{1: 2}",
     b'{"a": ' + b"[" * 10**5, b'{"model": "' + b"x" * 2000 + b'"}', b'{"model": "\xff"}'],
    ids=range(11),
)  # fmt: skip
def test_anything_but_a_json_object_is_refused(body):
    with pytest.raises(ValueError):
        fields.read(body, "")


FORM = 'Multipart/Form-Data; boundary="x y"'
MODEL_PART = b'--x y\r\ncontent-disposition: form-data; name="model"\r\n\r\nwhisper\r\n'


@pytest.mark.parametrize(
    "named", [b'"file"; filename="model"', b'"file"; filename="a; name=model; b"', b'"model"; filename="a"']
)
def test_a_form_names_its_model_before_or_after_the_file_and_no_file_does(named):
    sound = b'--x y\r\nContent-Disposition: form-data; name=%s\r\n\r\nname="model"\r\n\r\nRIFF\r\n' % named
    for body in (sound + MODEL_PART + b"--x y--\r\n", MODEL_PART + sound + b"--x y--"):
        found = fields.read(body, FORM)
        assert (found.model, body[slice(*found.spans["model"])]) == ("whisper", b"whisper")
    assert fields.read(sound + b"--x y--", FORM).model == ""
    with pytest.raises(ValueError, match="does not end"):
        fields.read(sound + MODEL_PART, FORM)


@given(
    strategies.lists(strategies.sampled_from([*";=\"\\*0'%( ", "boundary", "name", "model", "x y", "\udcff"])).map(
        "".join
    )
)
def test_no_odd_header_of_a_form_raises_anything_but_a_refusal(odd):
    part = MODEL_PART.replace(b'"model"', b'"model"' + odd.encode(errors="surrogateescape")) + b"--x y--"
    for content_type in (FORM, FORM + odd, f"multipart/form-data;{odd}"):
        with contextlib.suppress(ValueError):
            assert fields.read(part, content_type).model in ("whisper", "")


def conversation(**body):
    found = fields.read(json.dumps(body).encode(), "")
    return found.conversation, found.is_later_turn


def test_a_conversation_is_known_by_its_first_question_whatever_the_client_adds():
    first = [{"role": "system", "content": "It is 10:00."}, {"role": "user", "content": "Why?"}]
    marked = {"role": "user", "content": [{"type": "text", "text": "Why?", "cache_control": {"type": "ephemeral"}}]}
    later = [{"role": "system", "content": "It is 10:05."}, marked, {"role": "assistant"}, first[1]]
    name, is_later = conversation(messages=first)
    assert (is_later, conversation(messages=later), conversation(input=later)) == (False, (name, True), (name, True))
    assert conversation(messages=[{"role": "user", "content": "How?"}])[0] not in (name, "")
    assert conversation(prompt="a" * 300 + "b") == conversation(prompt="a" * 300 + "c")
    assert conversation(input="Go on.", previous_response_id="resp_1") == (fields.conversation_id("resp_1"), True)


@pytest.mark.parametrize(
    ("body", "count"), [({"n": 3}, 3), ({"prompt": ["a", "b"], "n": 2}, 4), ({"prompt": [1, 2, 3]}, 1), ({"n": -5}, 1)]
)
def test_a_request_takes_a_place_for_each_sequence(body, count):
    assert fields.read(json.dumps(body).encode(), "").sequences == count
