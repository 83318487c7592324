"""Remove secrets, serial numbers and terminal control codes from text before it leaves the node."""

import contextlib
import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..schema import paths
from ..schema.slots import Slot
from . import credentials, models
from .errors import NodeError
from .owners_env import BLANK
from .process import attempt
from .store import read_json, read_text

TOKEN_SHAPE = r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|nvapi-|sk-|pypi-|xox[bap]-)(?=[\w-]*[A-Za-z0-9]{16})[\w-]+"
_SHORTEST = 6  # anything shorter is also an ordinary word or number
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NAME = r"(?:token|api.?key|[_-]key|secret|passw(?:or)?d)"
_VALUE = r"""[^\s"',&)\]}]"""
# In a match of each pattern, the first group is kept and the rest is masked.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"(://)[^/\s]+(?=@)",
        r"(?i)(\bBearer\s+|\bAuthorization['\"]?[:=]\s*['\"]?(?:Basic|Token)\s+)(?!KEY\b)[\w.~+/=-]{6,}",
        rf"""(?i)({_NAME}(?:=|["']\s*[:=]\s*|:\s*(?=["'\[]|{_VALUE}{{0,80}}\d))\[?["']?){_VALUE}{{6,}}""",
        rf"(?i)(--(?:api-key|hf-token|password)\s+){_VALUE}{{6,}}",
        r"(?i)([?&][\w-]{0,40}(?:signature|credential|sig)=)[^\s&\"']+",
        rf"(){TOKEN_SHAPE}",
        r"()\b(?:AKIA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).+?(?=-----END|\Z)",
        r"(?m)((?:^|\s))(?=\S{0,63}[A-Z])(?=\S{0,63}[a-z])[A-Za-z0-9+/]{64}$",  # a line of a key file
        r"""(?i)((?:serial[ _-]?(?:number|num|no)|[_ ]serial|^serial|\bS/N)["']?[ \t]*[:=][ \t]*["']?)[^\n"',]+""",
        r"(?i)(\b(?:GPU|MIG)-)[0-9a-f]{8}-[0-9a-f-]{27}",
        r"(?i)()(?<![\w:])(?:[0-9a-f]{2}:){5}[0-9a-f]{2}(?![\w:])",
    )
]


def harmless(text: str) -> str:
    """Remove terminal escape sequences, and escape other control characters. A carriage return ends a line."""
    text = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _spellings(secret: str) -> set[str]:
    """Return the forms in which logs may show a secret: cut at its line ends, and quoted."""
    lines = [line.strip() for line in secret.splitlines() if not line.startswith("-----")]
    forms = {form for line in lines for form in (line, json.dumps(line)[1:-1], repr(line)[1:-1], quote(line, safe=""))}
    return {form for form in forms if len(form) >= _SHORTEST}


def _longest_first(secrets: Iterable[str]) -> list[str]:
    return sorted({form for secret in secrets for form in _spellings(secret)}, key=len, reverse=True)


class Scrubber:
    """Mask known secrets, and anything that looks like a secret, in text and JSON values.

    `variables` are the values of the owner's variables. One may equal the name of a node, a model or a state.
    """

    def __init__(self, secrets: Collection[str], variables: Collection[str] = ()) -> None:
        self._secrets, self._all = _longest_first(secrets), _longest_first([*secrets, *variables])

    def text(self, text: str) -> str:
        return self._without(self._all, text)

    def _without(self, known: list[str], text: str) -> str:
        text = harmless(text)
        for secret in known:
            text = text.replace(secret, BLANK)
        for shape in _SHAPES:
            text = shape.sub(rf"\g<1>{BLANK}", text)
        return text

    def value(self, value: Any) -> Any:
        """Scrub every string in a JSON value.

        A single word is a name that other code looks up, so the owner's variables are not masked in it.
        """
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self._without(self._all if len(value.split()) > 1 else self._secrets, value)
        return value


def _variables(slot: Slot) -> list[str]:
    found = list(credentials.env(slot).values())
    with contextlib.suppress(NodeError):
        for record in (read_json(slot.own(paths.HISTORY)) or {}).get("accepted", []):
            found += record["bundle"]["secret_env"].values()
    return found


def on_node(secrets: Collection[str] = (), variables: Collection[str] = ()) -> Scrubber:
    """Return a Scrubber that also knows this node's keys and the owner's variables.

    That includes the variables of earlier deployments, whose log lines are still in the journal.
    """
    return Scrubber([*secrets, *credentials.keys().values()], [*variables, *models.from_all(_variables)])


def machine_serials(root: Path) -> list[str]:
    names = ("product_serial", "board_serial", "chassis_serial", "product_uuid")
    found = [read_text(root / "sys/class/dmi/id" / name) or "" for name in names]
    found += re.findall(r'SERIAL\w*="?([^"\n]+)', read_text(root / "etc/dgx-release") or "")
    return [serial.strip() for serial in found if re.search(r"[1-9]", serial)]  # not "Default string"


def gpu_serials() -> list[str]:
    done = attempt(["nvidia-smi", "--query-gpu=serial,uuid", "--format=csv,noheader"], timeout=10)
    return [] if done.returncode else re.findall(r"[\w-]*\d[\w-]*", done.stdout)
