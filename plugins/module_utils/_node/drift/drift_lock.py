"""Read which packages a lock, or the output of `pip freeze`, requires of one environment."""

import operator
import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..base.errors import NodeError
from ..base.lockfile import canonical, numbers

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*(?:===?\s*([\w.!+-]+)|@\s*\S+)\s*(?:;(.*))?")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|not\s+in\b|[<>=!~]+|[\w.]+|\S""")
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_VERSION = re.compile(r"v?(\d+(?:\.\d+)*)(.*)")
_SPELLINGS = {"alpha": "a", "beta": "b", "c": "rc", "pre": "rc", "preview": "rc", "rev": "post", "r": "post"}


@dataclass
class Wanted:
    versions: dict[str, str | None] = field(default_factory=dict)  # None: given by URL, so any version matches
    optional: set[str] = field(default_factory=set)  # packages whose marker cannot be evaluated here
    hashed: bool = False


def normal(version: str) -> str:
    """Return a version in normalized form, so that 1.0.0-RC1 equals 1.0rc1."""
    public, plus, local = version.strip().lower().partition("+")
    if found := _VERSION.fullmatch(public):
        release = re.sub(r"(\.0)+$", "", ".".join(str(int(part)) for part in found[1].split(".")))
        tags = re.findall(r"([a-z]+|!)[-_.]?([\d.]*\d)?", re.sub(r"^-(?=\d)", "post", found[2]))
        public = release + "".join(_SPELLINGS.get(tag, tag) + (number.lstrip("0") or "0") for tag, number in tags)
    return public + plus + re.sub(r"[-_]", ".", local)


def _evaluate_comparison(left: str, sign: str, right: str) -> bool:
    if sign.endswith("in"):
        return (left in right) == (sign == "in")
    if sign in ("==", "===", "!="):
        same = f"{left}.".startswith(right[:-1]) if right.endswith(".*") else normal(left) == normal(right)
        return same == (sign != "!=")
    ours, theirs = ((*numbers(f"{side}.0"), 0, 0, 0)[:4] for side in (left, right))
    if sign == "~=":
        return ours >= theirs and ours[: right.count(".")] == theirs[: right.count(".")]
    return bool(_ORDER[sign](ours, theirs))


def _evaluate_marker(tokens: list[str], values: Mapping[str, str]) -> bool:
    """Evaluate an environment marker, consuming its tokens up to the closing bracket."""

    def value() -> str:
        token = tokens.pop(0)
        return token[1:-1] if token[0] in "'\"" else values[token]

    alternatives = [True]
    while True:
        if tokens[0] == "(":
            tokens.pop(0)
            alternatives[-1] &= _evaluate_marker(tokens, values)
        else:
            alternatives[-1] &= _evaluate_comparison(value(), tokens.pop(0), value())
        joint = tokens.pop(0) if tokens else ")"
        if joint == ")":
            return any(alternatives)
        if joint == "or":
            alternatives.append(True)


def _applies(marker: str, python: str) -> bool | None:
    values = {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": platform.machine(),
        "platform_release": platform.release(),
        "platform_python_implementation": "CPython",
        "implementation_name": "cpython",
        "extra": "",
    }
    if python:
        values["python_version"] = ".".join(python.split(".")[:2])
        values["python_full_version"] = values["implementation_version"] = python
    try:
        return _evaluate_marker(_TOKEN.findall(marker), values)
    except LookupError:
        return None


def read(lock: str, python: str) -> Wanted:
    wanted = Wanted(hashed="--hash" in lock)
    for raw in re.sub(r"\\[ \t]*\r?\n", " ", lock.lstrip("\ufeff")).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--(hash|config-settings)[= ]\S+", "", raw).strip()
        if not line or (line.startswith("-") and not re.match(r"-r|--requirement", line)):
            continue
        found = _REQUIREMENT.fullmatch(line)
        if not found:
            shown = re.sub(r"(?<=://)[^/\s@]+@", "********@", line)[:80]
            raise NodeError(f"The lock's line '{shown}' names no exact version. Use a lock or `pip freeze`'s output.")
        applies = _applies(found[3], python) if found[3] else True
        if applies:
            wanted.versions[canonical(found[1])] = found[2]
        elif applies is None:
            wanted.optional.add(canonical(found[1]))
    return wanted
