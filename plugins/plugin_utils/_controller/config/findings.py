"""The types for a check's result and for the refusal that stops a run before it changes anything."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Status = Literal["ok", "warn", "fail", "skipped", "unknown"]
MAX_PROBLEMS = 10
_LONGEST_LINE = 1000
_MOST_NAMES = 20


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str
    remedy: str = ""
    node: str | None = None
    model: str = ""  # the entry of spark_models that the finding is about, if any

    def __str__(self) -> str:
        return f"{self.node + ': ' if self.node else ''}{self.message} {self.remedy}".strip()


def clipped(text: str, length: int) -> str:
    """Shorten a text in its middle: a message has the subject at its start, and the remedy at its end."""
    return text if len(text) <= length else f"{text[: length // 2]} ... {text[-length // 2 :]}"


class Refusal(Exception):
    """One or more problems, each worded for the owner, the decisive one first. The message has only the first few."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        # Further lines list what the owner has to read in full, such as a recipe's hooks.
        parts = (problem.partition("\n") for problem in self.problems[:MAX_PROBLEMS])
        shown = [clipped(first, _LONGEST_LINE) + newline + rest for first, newline, rest in parts]
        if len(self.problems) > MAX_PROBLEMS:
            shown.append(f"And {len(self.problems) - MAX_PROBLEMS:,} more.")
        super().__init__(shown[0] if len(shown) == 1 else bullets(shown))


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Merge the findings that several nodes share into one that names them all."""
    nodes: dict[Finding, list[str]] = {}
    for finding in findings:
        nodes.setdefault(replace(finding, node=None), []).extend([finding.node] if finding.node else [])
    return [replace(finding, node=", ".join(dict.fromkeys(names)) or None) for finding, names in nodes.items()]


def bullets(lines: Iterable[str]) -> str:
    return "\n".join("- " + line.replace("\n", "\n  ") for line in lines)


def join_truncated(names: Sequence[str]) -> str:
    """Join a list that may be long, and count what is left out."""
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {rest:,} more" * (rest > 0)
