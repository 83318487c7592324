"""Find the field `model` in a request's body. Run as a program, it does that for a large body on standard input.

It imports nothing of ours, since the router passes its source to a Python of its own.
"""

import json
import re
import resource
import sys
from email.message import EmailMessage

Field = tuple[str, int, int]  # the value, and where its bytes start and end
LONGEST_NAME = 1024
_MEMORY = 2**30
_SPACE = re.compile(r"[ \t\r\n]*")
_NAMED_MODEL = re.compile(rb'(?im)^content-disposition:.*; *name=("model"|model)[ \t]*(;|\r|$)')


def boundary_of(content_type: str) -> str | None:
    """Return the boundary of a multipart form, or None for any other type."""
    if not content_type.lower().startswith("multipart/form-data"):
        return None
    header = EmailMessage()
    header["content-type"] = content_type
    return header.get_boundary("")


def _in_json(body: bytes) -> Field | None:
    """Walk over the object's members. Latin-1 has a character for each byte, so positions carry over."""
    text, decoder, found = body.decode("latin-1"), json.JSONDecoder(), None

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
        if name == "model":  # as in vLLM, the last one counts
            if value is not None and not isinstance(value, str):
                raise ValueError("its model is not a string")
            found = (json.loads(body[start:end]) or "", start, end)
        sign, position = mark(end, ",}")
    if position < len(text):
        raise ValueError(f"it goes on after its end at byte {position}")
    return found


def _in_form(body: bytes, boundary: str) -> Field | None:
    delimiter, found = f"--{boundary}".encode(errors="replace"), None
    position = body.find(delimiter) if boundary else -1
    if position < 0:
        raise ValueError("its boundary is missing")
    while not body.startswith(b"--", position := position + len(delimiter)):
        headers, end = body.find(b"\r\n\r\n", position), body.find(b"\r\n" + delimiter, position)
        if not 0 <= headers <= end:
            raise ValueError("a part of it does not end")
        if _NAMED_MODEL.search(body, position, min(headers, position + LONGEST_NAME)):
            found = (body[headers + 4 : end].decode(), min(headers + 4, end), end)
        position = end + 2
    return found


def find(body: bytes, boundary: str | None) -> Field | None:
    """Return the field of a JSON object, or with a `boundary` of a form. Raises ValueError if the body is neither."""
    try:
        found = _in_json(body) if boundary is None else _in_form(body, boundary)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if found and len(found[0]) > LONGEST_NAME:
        raise ValueError(f"its model has more than {LONGEST_NAME} characters")
    return found


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    try:
        print(json.dumps({"field": find(sys.stdin.buffer.read(), json.loads(sys.argv[1]))}))
    except ValueError as error:
        print(json.dumps({"fault": str(error)}))
