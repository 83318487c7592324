"""Run the linters, the unit tests and the molecule scenarios, and end with one line of totals."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from .commands import LAB, ROOT, command

SIDE_BY_SIDE = 3  # a scenario often waits, so two of them leave two cores partly idle
LONGEST = ("default", "real", "upgrade", "containers", "recovery", "replicas", "interrupted", "faults", "adoption")
LIMIT_SECONDS = 30 * 60
_GRACE_SECONDS = 20


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: int
    failed: int


def count(name: str, status: int, reports: Path | None) -> Outcome:
    """Add up a step's junit reports. A skip, a bad exit status and a run without tests all count as failures."""
    passed = failed = 0
    for report in reports.glob("*.xml") if reports else ():
        try:
            cases = list(ElementTree.parse(report).iter("testcase"))
        except ElementTree.ParseError:
            failed += 1
            continue
        bad = sum(any(child.tag in ("failure", "error", "skipped") for child in case) for case in cases)
        passed, failed = passed + len(cases) - bad, failed + bad
    if not failed and (status or (reports and not passed)):
        failed = 1
    return Outcome(name, passed, failed)


def usual(scenarios: list[str]) -> list[str]:
    """The scenarios of `make test`. The long ones start first, so that no lane is left alone with one at the end."""
    short = [name for name in scenarios if name not in LONGEST and not name.startswith("slow-")]
    return [name for name in LONGEST if name in scenarios] + short


def _signal_family(pid: int, number: signal.Signals, family: set[int], root: bool) -> None:
    """Signal a step and its descendants, which are added to `family`. Playbooks have sessions of their own."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parents[int(stat.parent.name)] = int(stat.read_text(errors="replace").rpartition(")")[2].split()[1])
    family.add(pid)
    family.intersection_update(parents)
    while children := {child for child, parent in parents.items() if parent in family} - family:
        family |= children
    kill = command("sh", "-c", f'kill -{number.value} "$@"', "kill", *map(str, family), root=root)
    subprocess.run(kill, stderr=subprocess.DEVNULL, check=False)


def _end(process: subprocess.Popen[bytes], root: bool) -> None:
    """Interrupt first, so that pytest says where it was; then kill what is left."""
    family: set[int] = set()
    _signal_family(process.pid, signal.SIGINT, family, root)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    _signal_family(process.pid, signal.SIGKILL, family, root)


class Run:
    """Carries out steps, keeps each one's log, and shows the log of a step that failed."""

    def __init__(self, folder: Path) -> None:
        self.outcomes: list[Outcome] = []
        self._folder = folder
        self._stopping = threading.Event()

    def stop(self, *_: object) -> None:
        self._stopping.set()

    def quick(self) -> None:
        packages = ["ansible_collections.gb10.cluster.plugins", "gb10", "lab", "scripts", "benchmarks"]
        self.step("ruff check", command("ruff", "check"))
        self.step("ruff format", command("ruff", "format", "--check"))
        self.step("mypy", command("mypy", *(f"--package={name}" for name in packages)))
        self.step("mypy on the GPU probe", command("mypy", "roles/check/files/gpu_probe.py"))
        self.step("ansible-lint", command("ansible-lint"))
        reports = self._folder / "unit"
        self.step("unit tests", command("pytest", "-q", "tests/unit", root=False, **_reporting(reports)), reports)

    def everything(self, scenarios: list[str]) -> None:
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            for lane in [pool.submit(self.quick), *(pool.submit(self.scenario, name) for name in scenarios)]:
                lane.result()

    def scenario(self, name: str) -> None:
        reports = self._folder / f"scenario-{name}"
        molecule = command("molecule", "test", "-s", name, root=True, GB10_LAB=name, **_reporting(reports))
        limit = math.inf if name.startswith("slow-") else LIMIT_SECONDS
        try:
            self.step(f"scenario {name}", molecule, reports, limit, root=True)
        finally:
            down = command(*LAB, "down", root=True, GB10_LAB=name)
            if subprocess.run(down, cwd=ROOT, stdout=subprocess.DEVNULL, check=False).returncode:
                self.outcomes.append(Outcome(f"lab down after {name}", 0, 1))

    def step(
        self, name: str, words: list[str], reports: Path | None = None, limit: float = LIMIT_SECONDS, root: bool = False
    ) -> None:
        if self._stopping.is_set():
            self.outcomes.append(Outcome(f"{name} (not run)", 0, 1))
            return
        log, start = self._folder / f"{name.replace(' ', '-')}.log", time.monotonic()
        print(f"start   {name}" + (f" (log: {log})" if reports else ""), flush=True)
        with (
            log.open("w") as output,
            subprocess.Popen(words, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process,
        ):
            late = False
            while process.poll() is None:
                late = time.monotonic() - start > limit
                if late or self._stopping.wait(0.1):
                    _end(process, root)
                    break
        outcome = count(name, process.returncode or late, reports)
        self.outcomes.append(outcome)
        shown = log.read_text(errors="replace") + "\n" if outcome.failed else ""
        shown += f"{name} was ended at its limit of {limit:.0f} s.\n" if late else ""
        tests = f"{outcome.passed} tests good, " if reports else ""
        verdict = "FAILED" if outcome.failed else "ok"
        print(f"{shown}{verdict:8}{name} ({tests}{time.monotonic() - start:.0f} s)", flush=True)


def _reporting(folder: Path) -> dict[str, str]:
    folder.mkdir()
    return {
        "PYTEST_ADDOPTS": "-p scripts.junit_files -p no:cacheprovider",
        "PYTHONPATH": str(ROOT),
        "GB10_JUNIT_DIR": str(folder),
    }


def main() -> int:
    known = sorted(path.parent.name for path in ROOT.glob("molecule/*/molecule.yml"))
    parser = argparse.ArgumentParser(description=__doc__)
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--quick", action="store_true", help="linters and unit tests only")
    only.add_argument("--scenario", choices=known, help="this scenario only")
    only.add_argument("--list", action="store_true", help="print the usual scenarios as JSON, and run nothing")
    arguments = parser.parse_args()
    if arguments.list:
        print(json.dumps(usual(known)))
        return 0

    with tempfile.TemporaryDirectory(prefix="gb10-test-") as folder:
        run = Run(Path(folder))
        signal.signal(signal.SIGINT, run.stop)
        signal.signal(signal.SIGTERM, run.stop)
        if arguments.quick:
            run.quick()
        else:
            subprocess.run(command("true", root=True), check=False)  # Lets sudo ask once, before the lanes start.
            if arguments.scenario:
                run.scenario(arguments.scenario)
            else:
                run.everything(usual(known))

    if failures := [outcome.name for outcome in run.outcomes if outcome.failed]:
        print(f"Failures in: {', '.join(failures)}")
    print(f"{sum(each.passed for each in run.outcomes)} passed, {sum(each.failed for each in run.outcomes)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
