"""Count what the steps of a test run report, and sum it up in lines that fit the end of a CI log."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

_ERROR_LINES = 300  # for all failures together
_STEP_ERROR_LINES = 60  # of a step that failed outside a test
_WIDTH = 400
_ANSIBLE_ERROR = re.compile(r"\[ERROR\]|fatal: ")


@dataclass(frozen=True)
class Outcome:
    """`errors` has the output of each failed test, by the test's name."""

    name: str
    passed: int
    failed: int
    errors: dict[str, list[str]] = field(default_factory=dict)


def _lines(text: str) -> list[str]:
    return [line.rstrip()[:_WIDTH] for line in re.sub(r"\x1b\[[0-9;]*m", "", text).splitlines() if line.strip()]


def _from_ansible_error(lines: list[str]) -> list[str]:
    return next((lines[number:] for number, line in enumerate(lines) if _ANSIBLE_ERROR.search(line)), [])


def _test_output(case: ElementTree.Element, problem: ElementTree.Element) -> list[str]:
    """Return what a failed test printed, and then its traceback."""
    printed = "\n".join(case.findtext(stream, "") for stream in ("system-out", "system-err"))
    printed = re.sub(r"(?m)^-+ Captured \w+ -+$", "", printed)
    return _lines(f"{printed}\n{problem.text or problem.get('message', problem.tag)}")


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
                lines = re.findall(r"^\S*?(test_\w+\.py:\d+):", problems[0].text or "", re.MULTILINE)
                errors[" at ".join([f"{name}: {case.get('name')}", *lines[-1:]])] = _test_output(case, problems[0])
            else:
                passed += 1
    if not failed and (status or (reports and not passed)):
        failed = 1
    if failed and not errors:
        errors[name] = _from_ansible_error(_lines(log))[:_STEP_ERROR_LINES] or _lines(log)[-_STEP_ERROR_LINES:]
    return Outcome(name, passed, failed, errors)


def summary(outcomes: Sequence[Outcome]) -> list[str]:
    """Return the steps that failed, the end of each failed test's own output, and last the totals."""
    errors = [error for outcome in outcomes for error in outcome.errors.items()]
    failures = [outcome.name for outcome in outcomes if outcome.failed]
    lines = [f"Failures in: {', '.join(failures)}"] if failures else []
    for name, output in errors:
        lines += [f"FAILED {name}", *(f"    {line}" for line in output[-max(1, _ERROR_LINES // len(errors)) :])]
    return [*lines, f"{sum(each.passed for each in outcomes)} passed, {sum(each.failed for each in outcomes)} failed"]
