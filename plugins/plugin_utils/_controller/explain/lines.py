"""Split a log line into its prefixes and its message, and make the message safe to show."""

import json
import re
from dataclasses import dataclass

from ....module_utils._node.base.process import redact
from . import stamps
from .reading import CONTINUED

_SHOWN = 600
_LEVEL = r"DEBUG|INFO|NOTICE|WARNING|WARN|ERROR|CRITICAL|FATAL"
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_TIME = (
    rf"{_DAY}(?:\d{{4}}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{{2}} +\d\d? |\d\d-\d\d ){_CLOCK}"
    r"(?:Z| UTC| ?[+-]\d\d:?\d\d| 20\d\d(?=\]))?|\d{10}\.\d+|\[ *\d+\.\d+\]"
)
# Each prefix takes at most one blank after it, because indentation tells source code from an error.
_PREFIXES = (
    rf"(?:{_TIME}) (?!(?:{_LEVEL})\b)(?P<unit>[\w.-]+ (?:[\w@./:()-]+\[\d+\]|kernel|[a-z][\w@.-]*)):",  # journal
    rf"\[?(?:{_TIME})\]?(?: (?:stdout|stderr) [FP]| -(?= ))?",
    r"(?P<process>\([\w:. =-]{1,60},? pid=\d+[^)]{0,60}\)|\((?:raylet|autoscaler|gcs_server|pid=)[^)]{0,60}\))",
    r"(?P<rank>\[(?:rank|default)\d+\]:)",
    rf"(?:[\w.]+ - )?\[?(?P<level>{_LEVEL})\b\]?(?::(?:[\w.]+:)?| -(?= ))?",
    rf"\[?(?P<letter>[IWEF])\d{{4,8}} {_CLOCK}(?: +\d+)? [^\s\]]+\]",  # torch and glog
    rf"\[\d{{4}}-\d\d-\d\d {_CLOCK} (?P<ray>[DIWECF]) \d+ \d+\]",
    r"\[[\w./-]+:\d+\]|[\w.]+\.py:\d+(?:\]| --)",
    r"(?P<service>[\w.-]+ +\|)(?= |$)",  # compose
    r" *\|(?= )",  # an exception group
    rf"^\S.{{0,100}}?(?=\(\w+ pid=\d|\b(?:{_LEVEL}) \d\d-\d\d {_CLOCK})",  # anything else before vLLM's own
)
_PREFIX = re.compile("(?:" + "|".join(_PREFIXES) + r")[ \t]?", re.ASCII)
_QUOTED = re.compile(r"^(?:[ \t]*>)+ ?")
_INNER_LEVEL = re.compile(
    r"\bNCCL (INFO)\b|\b\w*(Warning): |\b(?:level=|<)(info|debug|warn)|(?:^|[ \[])(INFO|WARNING)\b"
)
_SECRETS = re.compile(
    r"""\b(?:hf_(?!(?-i:[a-z]{1,15}(?:_[a-z]{1,15})*)\b)|sk-|ghp_|github_pat_|nvapi-)[\w-]{8,}
    | (?P<scheme>\b(?:Bearer|authorization\W{1,4}Basic)\s+)[^\s'"]+
    | (?P<name>(?:api[_-]?key|secret(?:_access)?(?:_key)?|password|passwd|signature|(?:hf|auth|access|hub)[_-]token
        |(?<=[?&-])token|(?<=[?&])key)\\?['"]?(?:\s*[=:]\s*|(?<=-key)\s+|(?<=-token)\s+|['"],\s*)\[?\\?['"]?)[^\s'",&]+""",
    re.I | re.X,
)


@dataclass(frozen=True)
class Line:
    prefix: str
    message: str  # without its indentation
    indent: int  # after the prefixes; without any, it includes the margin of a paste
    speaker: str  # what the prefixes say about the process; only ever compared
    level: str  # "info", "warning", "error", or "" where the line names none

    @property
    def stamp(self) -> stamps.Stamp | None:
        return stamps.read(self.prefix[:300])


def _unwrap(text: str) -> str:
    """Write a record of `journalctl -o json` or of Docker's json-file as its tool would print it."""
    try:
        record = json.loads(text)
        if "MESSAGE" in record:
            when = int(record.get("__REALTIME_TIMESTAMP", 0)) / 1e6
            prefix = f"{when:.6f} {record.get('_HOSTNAME', 'host')} unit[{record.get('_PID', 0)}]: " if when else ""
            return f"{prefix}{record['MESSAGE']}"
        return f"{record['time']} {record['log']}" if "time" in record else str(record["log"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return text


def _level(word: str) -> str:
    return {"D": "info", "I": "info", "N": "info", "W": "warning"}.get(word[0].upper(), "error")


def parse(raw: bytes) -> Line:
    text = raw.removeprefix(CONTINUED).decode(errors="replace").lstrip("\ufffd").rstrip()
    text = _QUOTED.sub("", text)
    if text.lstrip().startswith(('{"', '{ "')):
        text = _unwrap(text).rstrip()
    at, speaker, level = 0, "", ""
    if text[:1].isspace() and _PREFIX.match(bare := text.lstrip(), 0, 400):
        text = bare
    while at < 400 and (found := _PREFIX.match(text, at, at + 400)):
        at = found.end()
        speaker += found["unit"] or found["process"] or found["rank"] or found["service"] or ""
        if word := found["level"] or found["letter"] or found["ray"]:
            level = _level(word)
    if not level and (inner := _INNER_LEVEL.search(text, at, at + 250)):
        level = _level(inner[inner.lastindex or 0])
    message = text[at:].lstrip()
    return Line(text[:at], message, len(text) - at - len(message), speaker, level)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def shown(message: str, around: str = "") -> str:
    """Remove secrets and control characters from a message. Cut a long one so that `around` stays in it."""
    at = max(0, message.lower().find(around))
    text = redact(message[max(0, at - 4000) : at + 4000])
    text = _SECRETS.sub(lambda found: f"{found['scheme'] or found['name'] or ''}********", text)
    text = printable(re.sub(r" \[repeated \d+x across cluster\].*", "", text)).strip()
    at = max(0, text.lower().find(around))
    start = at - _SHOWN // 3 if at + len(around) > _SHOWN else 0
    return f"{'...' if start else ''}{text[start : start + _SHOWN]}{'...' if len(text) > start + _SHOWN else ''}"
