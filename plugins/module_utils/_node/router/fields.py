"""Read the few fields of a request's body that the router needs. As a program, do that for standard input.

It imports nothing of ours, since the router passes its source to a Python of its own for a large body.
"""

import hashlib
import json
import re
import resource
import sys
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from typing import Any, NamedTuple

LONGEST_NAME = 1024
_MEMORY = 2**30
_MOST_PARTS = 2000
_PROMPT_START = 256  # characters, by which a plain prompt is known again
_CHARACTERS_PER_TOKEN = 4
_SPACE = re.compile(r"[ \t\r\n]*")
_EDITED = ("model", "priority", "stream_options")
_READ = ("stream", "n", "messages", "input", "instructions", "prompt", "prompt_cache_key", "previous_response_id")


class Fields(NamedTuple):
    spans: dict[str, tuple[int, int]]  # where the values that the router may replace start and end
    model: str = ""
    end: int | None = None  # the position of the JSON object's closing brace
    streams: bool = False
    stream_options: dict[str, Any] | None = None  # None if they are no object
    sequences: int = 1  # the places that it takes in the engine
    conversation: str = ""
    is_later_turn: bool = False
    prompt_estimate: int = 0  # in tokens


def is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data")


def conversation_id(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] if text else ""


def _texts(value: Any) -> Iterator[str]:
    """Yield the texts of a prompt or of messages, without pictures and sound."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value if isinstance(value, list) else map(value.get, ("text", "content", "output")):
            yield from _texts(part)


def _conversation(given: dict[str, Any]) -> tuple[str, bool]:
    """Return what a conversation is known by, and whether it may have begun before this request."""
    for name in ("previous_response_id", "prompt_cache_key"):
        if isinstance(given.get(name), str) and given[name]:
            return given[name], True
    turns = given.get("messages") or given.get("input")
    if isinstance(turns, list) and (asked := [t for t in turns if isinstance(t, dict) and t.get("role") == "user"]):
        return "".join(_texts(asked[0])), turns[-1] is not asked[0]
    prompt = given.get("prompt") or turns
    return (prompt[:_PROMPT_START], len(prompt) > _PROMPT_START) if isinstance(prompt, str) else ("", False)


def _sequences(given: dict[str, Any]) -> int:
    prompts, choices = given.get("prompt"), given.get("n")
    count = len(prompts) if isinstance(prompts, list) and prompts and not isinstance(prompts[0], int) else 1
    return count * (choices if isinstance(choices, int) and choices > 0 else 1)


def _in_json(body: bytes) -> Fields:
    """Walk over the object's members. Latin-1 has a character for each byte, so positions carry over."""
    text, decoder, given, spans = body.decode("latin-1"), json.JSONDecoder(), {}, {}

    def mark(position: int, allowed: str) -> tuple[str, int]:
        """Return the next character, which has to be one of `allowed`, and where the text goes on."""
        position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
        if not text[position : position + 1] or text[position] not in allowed:
            raise ValueError(f"expected {' or '.join(allowed)} at byte {position}")
        return text[position], _SPACE.match(text, position + 1).end()  # type: ignore[union-attr]

    sign, position = mark(3 if body.startswith(b"\xef\xbb\xbf") else 0, "{")
    if text[position : position + 1] == "}":
        sign, position = mark(position, "}")
    while sign != "}":
        mark(position, '"')
        name, position = decoder.raw_decode(text, position)
        _, start = mark(position, ":")
        value, end = decoder.raw_decode(text, start)
        if name in _EDITED:  # as in vLLM, the last one counts
            given[name], spans[name] = json.loads(body[start:end]), (start, end)
        elif name in _READ:
            given[name] = value
        sign, position = mark(end, ",}")
    if position < len(text):
        raise ValueError(f"it goes on after its end at byte {position}")
    if not isinstance(given.get("model"), str | None):
        raise ValueError("its model is not a string")
    options, (conversation, is_later_turn) = given.get("stream_options") or {}, _conversation(given)
    prompt = [given[name] for name in ("instructions", "input") if name in given]
    return Fields(
        spans,
        model=given.get("model") or "",
        end=text.rindex("}"),
        streams=is_true(given.get("stream")),
        stream_options=options if isinstance(options, dict) else None,
        sequences=_sequences(given),
        conversation=conversation_id(conversation),
        is_later_turn=is_later_turn,
        prompt_estimate=sum(map(len, _texts(prompt))) // _CHARACTERS_PER_TOKEN,
    )


def is_true(value: object) -> bool:
    """Tell whether vLLM takes a value for true."""
    return isinstance(value, str | int | float) and str(value).lower() in ("true", "1", "1.0", "t", "y", "yes", "on")


def _is_model_part(head: bytes) -> bool:
    headers = BytesHeaderParser().parsebytes(head.lstrip()) if b"model" in head else Message()
    name, file = (headers.get_param(each, header="content-disposition") for each in ("name", "filename"))
    return name == "model" and file is None


def _in_form(body: bytes, content_type: str) -> Fields:
    header, found = Message(), Fields({})
    header["content-type"] = content_type
    delimiter = f"--{header.get_boundary('')}".encode(errors="replace")
    if delimiter == b"--" or (position := body.find(delimiter)) < 0:
        raise ValueError("its boundary is missing")
    for _ in range(_MOST_PARTS):
        if body.startswith(b"--", position := position + len(delimiter)):
            return found
        headers, end = body.find(b"\r\n\r\n", position), body.find(b"\r\n" + delimiter, position)
        if not 0 <= headers <= end:
            raise ValueError("a part of it does not end")
        if _is_model_part(body[position : min(headers, position + LONGEST_NAME)]):
            found = Fields({"model": (min(headers + 4, end), end)}, body[headers + 4 : end].decode())
        position = end + 2
    raise ValueError(f"it has more than {_MOST_PARTS} parts")


def read(body: bytes, content_type: str) -> Fields:
    """Return the fields of a JSON object or a form. Raises ValueError if the body is neither."""
    try:
        found = _in_form(body, content_type) if is_form(content_type) else _in_json(body)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except (TypeError, LookupError):  # from the parser of headers
        raise ValueError("a header of it is malformed") from None
    if len(found.model) > LONGEST_NAME:
        raise ValueError(f"its model has more than {LONGEST_NAME} characters")
    if found.stream_options and len(json.dumps(found.stream_options)) > LONGEST_NAME:
        raise ValueError(f"its stream_options have more than {LONGEST_NAME} characters")
    return found


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    try:
        print(json.dumps({"fields": read(sys.stdin.buffer.read(), json.loads(sys.argv[1]))}))
    except ValueError as error:
        print(json.dumps({"fault": str(error)}))
