"""What checks find, and the refusal that stops a run before it changes anything."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

Status = Literal["ok", "warn", "fail", "skipped", "unknown"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    message: str
    remedy: str = ""
    node: str | None = None

    def __str__(self) -> str:
        return f"{self.node + ': ' if self.node else ''}{self.message} {self.remedy}".strip()


class Refusal(Exception):
    """One or more problems, each worded for the owner."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems[0] if len(self.problems) == 1 else bullets(self.problems))


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """For reading: what several nodes share is said once."""
    nodes: dict[Finding, list[str]] = {}
    for finding in findings:
        nodes.setdefault(replace(finding, node=None), []).extend([finding.node] if finding.node else [])
    return [replace(finding, node=", ".join(dict.fromkeys(names)) or None) for finding, names in nodes.items()]


def bullets(lines: Iterable[str]) -> str:
    return "\n".join("- " + line.replace("\n", "\n  ") for line in lines)
