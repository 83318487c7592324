"""Extract the answer from a model's output."""

import re
import unicodedata

_THINK_OPEN_TAG = re.compile(r"<(?:\w+:)?think(?:ing)?>|\[THINK\]", re.I)
_THINK_CLOSE_TAG = re.compile(r"</(?:\w+:)?think(?:ing)?>|\[/THINK\]", re.I)


class Wrong(Exception):
    """An answer fails its check; the message says why."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Wrong(otherwise)


def split_thinking(text: str) -> tuple[str, str]:
    """Split a text into thinking and answer. The opening tag or the closing tag may be missing."""
    *thoughts, rest = _THINK_CLOSE_TAG.split(text)
    answer, *unfinished = _THINK_OPEN_TAG.split(rest)
    return _THINK_OPEN_TAG.sub("", "\n".join(thoughts + unfinished)).strip(), answer.strip()


def plain(text: str) -> str:
    """Remove Markdown's emphasis and typographic spaces."""
    return re.sub(r"[*_`]", "", unicodedata.normalize("NFKC", text))


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith("```")]


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:['\u2019,.-]\w+)*", plain(text).lower())


def final(text: str) -> str:
    """Return the paragraph after the last "Answer:", or else the last line with a word."""
    text = plain(text)
    for marker in (r"(?i)\banswer\s*:", r"(?i)\banswer is\b:?|#\s*(?:final )?answer\b"):
        if len(parts := re.split(marker, text)) > 1:
            return re.split(r"\n\s*\n", parts[-1].strip())[0]
    return next((line for line in reversed(lines(text)) if words(line)), "")


def blocks(text: str) -> list[str]:
    """Return the fenced blocks, or the whole text if there is none."""
    return re.findall(r"(?ms)```[\w+-]*[ \t]*\r?\n(.*?)```", text) or [text.strip("`")]
