"""Run the linters, the unit tests and the molecule scenarios, and end with one line of totals."""

from __future__ import annotations

import argparse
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

SIDE_BY_SIDE = 2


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


def lanes(scenarios: list[str]) -> list[list[str]]:
    """Group scenarios into lanes that may run side by side. The real engine's share one: it needs the memory."""
    real = [name for name in scenarios if name.startswith("real")]
    return ([real] if real else []) + [[name] for name in scenarios if name not in real]


class Run:
    """Carries out steps, keeps each one's log, and shows the log of a step that failed."""

    def __init__(self, folder: Path) -> None:
        self.outcomes: list[Outcome] = []
        self._folder = folder
        self._stopping = threading.Event()

    def stop(self, *_: object) -> None:
        self._stopping.set()

    def quick(self) -> None:
        packages = ["ansible_collections.gb10.cluster.plugins", "gb10", "lab", "scripts"]
        if any(ROOT.glob("benchmarks/**/*.py")):
            packages.append("benchmarks")
        self._step("ruff check", command("ruff", "check"))
        self._step("ruff format", command("ruff", "format", "--check"))
        self._step("mypy", command("mypy", *(f"--package={name}" for name in packages)))
        self._step("mypy on the GPU probe", command("mypy", "roles/check/files/gpu_probe.py"))
        self._step("ansible-lint", command("ansible-lint"))
        reports = self._folder / "unit"
        self._step("unit tests", command("pytest", "-q", "tests/unit", root=False, **_reporting(reports)), reports)

    def scenarios(self, names: list[str]) -> None:
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            list(pool.map(self._lane, lanes(names)))

    def _lane(self, names: list[str]) -> None:
        for name in names:
            reports = self._folder / f"scenario-{name}"
            molecule = command("molecule", "test", "-s", name, root=True, GB10_LAB=name, **_reporting(reports))
            try:
                self._step(f"scenario {name}", molecule, reports)
            finally:
                down = command(*LAB, "down", root=True, GB10_LAB=name)
                if subprocess.run(down, cwd=ROOT, stdout=subprocess.DEVNULL, check=False).returncode:
                    self.outcomes.append(Outcome(f"lab down after {name}", 0, 1))

    def _step(self, name: str, words: list[str], reports: Path | None = None) -> None:
        if self._stopping.is_set():
            self.outcomes.append(Outcome(f"{name} (not run)", 0, 1))
            return
        log, start = self._folder / f"{name.replace(' ', '-')}.log", time.monotonic()
        print(f"start   {name}" + (f" (log: {log})" if reports else ""), flush=True)
        with (
            log.open("w") as output,
            subprocess.Popen(words, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process,
        ):
            while process.poll() is None:
                if self._stopping.wait(0.1):
                    process.terminate()
                    break
        outcome = count(name, process.returncode, reports)
        self.outcomes.append(outcome)
        shown = log.read_text(errors="replace") + "\n" if outcome.failed else ""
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
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="gb10-test-") as folder:
        run = Run(Path(folder))
        signal.signal(signal.SIGINT, run.stop)
        signal.signal(signal.SIGTERM, run.stop)
        if not arguments.scenario:
            run.quick()
        if not arguments.quick:
            subprocess.run(command("true", root=True), check=False)  # Lets sudo ask once, before the lanes start.
            usual = [name for name in known if not name.startswith("slow-")]
            run.scenarios([arguments.scenario] if arguments.scenario else usual)

    if failures := [outcome.name for outcome in run.outcomes if outcome.failed]:
        print(f"Failures in: {', '.join(failures)}")
    print(f"{sum(each.passed for each in run.outcomes)} passed, {sum(each.failed for each in run.outcomes)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
