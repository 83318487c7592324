"""Load the signatures of known faults from signatures.toml."""

import functools
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from ....module_utils._node.schema.json_values import Json

_FILE = Path(__file__).with_name("signatures.toml")


@dataclass(frozen=True)
class Sign:
    """A text that indicates a fault, with the further conditions that its line must meet."""

    signature: str
    kind: str
    text: str
    also: re.Pattern[str] | None
    unless: re.Pattern[str] | None
    near: re.Pattern[str] | None
    unless_near: re.Pattern[str] | None
    then: re.Pattern[str] | None
    needles: tuple[bytes, ...]  # any ASCII text that `also` matches contains one of these, in lower case

    def has_needle(self, lower: bytes) -> bool:
        """Tell cheaply whether `also` could match. Text beyond ASCII always could, since its case rules differ."""
        return any(map(lower.__contains__, self.needles)) or not lower.isascii()

    def fits(self, line: str) -> bool:
        if line.isascii() and not self.has_needle(line.encode().lower()):
            return False
        return (not self.also or bool(self.also.search(line))) and not (self.unless and self.unless.search(line))


@functools.cache
def _data() -> Json:
    return tomllib.loads(_FILE.read_text(encoding="utf-8"))


def needles(pattern: str) -> tuple[bytes, ...]:
    """Return the longest literal of each alternative in a regex. If in doubt, return b"", which is in every line."""
    if not pattern.isascii() or re.search(r"\\[xuUN\d]|\(\?[^:]|\[\^?\]", pattern):
        return (b"",)
    plain, groups = re.sub(r"\\.|\[(?:\\.|[^]\\])*\]", ".", pattern), 1
    while groups:
        plain, groups = re.subn(r"\([^()]*\)", ".", plain)
    gap = r".(?:[*?]|\{[\d,]*\})[?+]?|[.+^$?]"
    return tuple(max(re.split(gap, each), key=len).lower().encode() for each in plain.split("|"))


def _sign(entry: Json, given: Json) -> Sign:
    keys = ("with", "unless", "near", "unless_near", "then")
    also, unless, near, unless_near, then = (re.compile(given[key], re.I) if key in given else None for key in keys)
    kind: str = given.get("kind") or entry.get("kind", "fault")
    text = given["text"].lower()
    return Sign(entry["id"], kind, text, also, unless, near, unless_near, then, needles(given.get("with", "")))


@functools.cache
def signs() -> tuple[Sign, ...]:
    return tuple(
        _sign(entry, {"text": given} if isinstance(given, str) else given)
        for entry in _data()["signature"]
        for given in entry["signs"]
    )


def advice(signature: str) -> tuple[str, str]:
    """Return a signature's cause and next step. An unknown id raises KeyError."""
    entry = {entry["id"]: entry for entry in _data()["signature"]}[signature]
    return entry["cause"], entry["fix"]


def general_advice(kind: str) -> tuple[str, str]:
    """Return the cause and the next step for an error of this kind that has no signature."""
    entry = _data()["without_signature"].get(kind) or _data()["without_signature"]["unknown"]
    return entry["cause"], entry["fix"]


@functools.cache
def wording(group: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in _data()["wording"][group]))


def words(group: str) -> list[str]:
    return list(_data()["words"][group])
