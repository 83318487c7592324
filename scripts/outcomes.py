"""Count what the steps of a test run report, and sum it up in lines that fit the end of a CI log."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

_ERROR_LINES = 30  # for all failures together
_WIDTH = 400
_ANSIBLE_ERROR = re.compile(r"\[ERROR\]|fatal: ")


@dataclass(frozen=True)
class Outcome:
    """`errors` has some lines of the error of each failed test, by the test's name."""

    name: str
    passed: int
    failed: int
    errors: dict[str, list[str]] = field(default_factory=dict)


def _lines(text: str) -> list[str]:
    return [line.strip()[:_WIDTH] for line in re.sub(r"\x1b\[[0-9;]*m", "", text).splitlines() if line.strip()]


def _from_ansible_error(lines: list[str]) -> list[str]:
    return next((lines[number:] for number, line in enumerate(lines) if _ANSIBLE_ERROR.search(line)), [])


def _test_error(problem: ElementTree.Element) -> list[str]:
    """Return where a test failed and its message. Of a playbook's output in the message, only the error counts."""
    first, *others = _lines(problem.get("message", "")) or [problem.tag]
    places = re.findall(r"^\S*?(test_\w+\.py:\d+):", problem.text or "", re.MULTILINE)
    return [": ".join([*places[-1:], first]), *(_from_ansible_error(others) or others)][:_ERROR_LINES]


def count(name: str, status: int, reports: Path | None, log: str = "") -> Outcome:
    """Add up a step's junit reports. A skip, a bad exit status and a run without tests all count as failures."""
    passed, failed, errors = 0, 0, {}
    for report in reports.glob("*.xml") if reports else ():
        try:
            cases = list(ElementTree.parse(report).iter("testcase"))
        except ElementTree.ParseError:
            failed += 1
            continue
        for case in cases:
            if problems := [child for child in case if child.tag in ("failure", "error", "skipped")]:
                failed += 1
                errors[f"{name}: {case.get('name')}"] = _test_error(problems[0])
            else:
                passed += 1
    if not failed and (status or (reports and not passed)):
        failed = 1
    if failed and not errors:
        errors[name] = (_from_ansible_error(_lines(log)) or _lines(log)[-5:])[:_ERROR_LINES]
    return Outcome(name, passed, failed, errors)


def summary(outcomes: Sequence[Outcome]) -> list[str]:
    """Return the start of each error, the steps that failed, and last the totals."""
    errors = [error for outcome in outcomes for error in outcome.errors.items()]
    lines = []
    for name, error in errors:
        lines += [f"FAILED {name}", *(f"    {line}" for line in error[: max(1, _ERROR_LINES // len(errors) - 1)])]
    if failures := [outcome.name for outcome in outcomes if outcome.failed]:
        lines.append(f"Failures in: {', '.join(failures)}")
    return [*lines, f"{sum(each.passed for each in outcomes)} passed, {sum(each.failed for each in outcomes)} failed"]
