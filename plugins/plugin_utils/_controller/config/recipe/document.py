"""Load a recipe's file and type-check its fields. Faults are ValueErrors whose text follows "The recipe FILE"."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import spelling
from ..bounded_yaml import MAX_BYTES


@dataclass(frozen=True)
class Document:
    fields: dict[str, Any]

    def _typed(self, name: str, kinds: tuple[type, ...], expectation: str) -> Any:
        value = self.fields.get(name)
        if value is not None and not isinstance(value, kinds):
            raise ValueError(f"must have {expectation} under '{name}'")
        return value

    def text(self, name: str) -> str:
        value = self._typed(name, (str, *spelling.RETYPED, spelling.Unquoted), "text")
        return "" if value is None else str(value).strip()

    def mapping(self, name: str) -> dict[str, Any]:
        given = self._typed(name, (dict,), "lines of the form 'name: value'") or {}
        return {str(key): spelling.as_text(value, str(key)) for key, value in given.items()}

    def entries(self, name: str) -> list[Any]:
        given = self._typed(name, (list, str), "a list") or []
        return [given] if isinstance(given, str) else spelling.as_text(given, name)

    def flag(self, name: str) -> bool:
        word = self.text(name).lower()
        if word not in ("", "true", "false", "yes", "no", "on", "off", "1", "0"):
            raise ValueError(f"must have true or false under '{name}'")
        return word in ("true", "yes", "on", "1")

    def count(self, name: str) -> int | None:
        word = self.text(name)
        if word and not (word.isdecimal() and int(word)):
            raise ValueError(f"must have a whole number of at least 1 under '{name}'")
        return int(word) if word else None


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _strip_paste_artifacts(text: str) -> str:
    """Undo what copying from a forum adds: a code fence, and no-break spaces as indentation or after a name."""
    text = re.sub(r"\A\s*```\w*|^```\s*\Z", "", text, flags=re.MULTILINE)
    return re.sub(r"(?m)^[ \xa0]*([\w-]+:\xa0)?", lambda found: found[0].replace("\xa0", " "), text)


def load(path: Path) -> Document:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ValueError("is larger than 1 MiB. Name the recipe's YAML file")
    text = _strip_paste_artifacts(_decoded(data))
    if text.lstrip().lower().startswith(("<!doctype", "<html")):
        raise ValueError("is a web page. Download the raw file")
    fields = spelling.load(text)
    if not isinstance(fields, dict) or not fields.keys() & {"model", "command", "include"}:
        raise ValueError("has neither 'model' nor 'command'. Check that the file is a recipe")
    if fields.get("include"):
        raise ValueError("includes another one, which is not supported. `sparkrun export recipe` joins the two")
    outer = {str(name): value for name, value in fields.items()}
    # sparkrun also looks for `mods` and `build_args` there.
    inner = Document(outer)._typed("runtime_config", (dict,), "lines of the form 'name: value'") or {}
    return Document({**inner, **outer})
