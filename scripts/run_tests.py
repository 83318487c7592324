"""Run the linters, the unit tests, the Molecule scenarios and the stories, and end with one line of totals."""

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
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .commands import LAB, ROOT, command
from .outcomes import Outcome, count, summary

SIDE_BY_SIDE = 3  # a lab often waits, so two of them leave two cores partly idle
SCENARIOS = ("real", "default")
STORIES = ROOT / "tests/integration"
# These start first, so that no lane is left alone with one at the end.
LONGEST = (
    "away",
    "two_admins",
    "takeover",
    "monitoring",
    "containers",
    "team_changes",
    "first_day",
    "floating",
    "replicas",
    "growth",
    "staging_faults",
    "upgrade",
    "recovery",
    "roles",
    "adoption",
    "team",
    "sharing",
    "on_request",
    "leaving",
    "weights",
    "packages",
    "rebuilding",
    "hardening",
    "maintenance",
    "diagnosis",
)
LIMIT_SECONDS = 30 * 60
_GRACE_SECONDS = 20


def stories(slow: bool = False) -> dict[str, Path]:
    """Return the files of tests/integration by their short names, the longest first."""
    found = {path.stem.removeprefix("test_"): path for path in sorted(STORIES.glob("*/test_*.py"))}
    return {name: found[name] for name in (*LONGEST, *found) if slow or found[name].parent.name != "slow"}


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
        self._saved = Path("/var/lib/gb10-lab", f"saved.{folder.name}")  # beside the labs, so that saving is a rename
        self._stopping = threading.Event()

    def stop(self, *_: object) -> None:
        self._stopping.set()

    def linters(self) -> None:
        packages = ["ansible_collections.gb10.cluster.plugins", "gb10", "lab", "scripts", "benchmarks"]
        self.step("ruff check", command("ruff", "check"))
        self.step("ruff format", command("ruff", "format", "--check"))
        self.step("mypy", command("mypy", *(f"--package={name}" for name in packages)))
        self.step("mypy on the GPU probe", command("mypy", "roles/check/files/gpu_probe.py"))
        self.step("import-linter", command("lint-imports", "--no-cache"))
        self.step("ansible-lint", command("ansible-lint"))

    def unit_tests(self) -> None:
        reports = self._folder / "unit"
        self.step("unit tests", command("pytest", "-q", "tests/unit", root=False, **_reporting(reports)), reports)

    def scenario(self, name: str) -> None:
        """Run a Molecule scenario."""
        # In its own place, Molecule's note that the nodes exist would outlast them, and the next run would create none.
        notes = f"MOLECULE_EPHEMERAL_DIRECTORY={self._saved / f'{name}.molecule'}"
        molecule = ["env", notes, "molecule", "test", "-s", name]
        try:
            self._in_lab(f"scenario {name}", name, molecule, LIMIT_SECONDS)
        finally:
            self._take_down(name)

    def story(self, name: str, *options: str) -> None:
        """Run a file of tests/integration, such as `growth`, or one test of it, as in `growth::test_...`."""
        short, colons, test = name.partition("::")
        path, lab = stories(slow=True)[short], short.replace("_", "-")
        pytest = ["pytest", "-v", "--tb=short", "--durations=10", *options, f"{path}{colons}{test}"]
        try:
            self._in_lab(f"story {short}", lab, pytest, math.inf if path.parent.name == "slow" else LIMIT_SECONDS)
        finally:
            self._take_down(lab)

    def main_steps(self) -> list[Callable[[], None]]:
        return [partial(self.scenario, "real"), self.unit_tests, partial(self.scenario, "default"), self.linters]

    def story_steps(self) -> list[Callable[[], None]]:
        return [partial(self.story, name, "-m", "not rare") for name in stories()]

    def delete_saved_labs(self) -> None:
        subprocess.run(command("rm", "-rf", str(self._saved), root=True), check=False)

    def _in_lab(self, name: str, lab: str, words: list[str], limit: float) -> None:
        reports = self._folder / name.replace(" ", "-")
        variables = {"GB10_LAB": lab, "GB10_SAVED_LABS": str(self._saved), **_reporting(reports)}
        self.step(name, command(*words, root=True, **variables), reports, limit, root=True)

    def _take_down(self, name: str) -> None:
        words = command(*LAB, "down", root=True, GB10_LAB=name)
        done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=False)
        if done.returncode:
            self.outcomes.append(count(f"lab down after {name}", done.returncode, None, done.stderr))

    def step(
        self, name: str, words: list[str], reports: Path | None = None, limit: float = LIMIT_SECONDS, root: bool = False
    ) -> None:
        """Run a command, and keep its outcome."""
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
        said = log.read_text(errors="replace") + "\n"
        said += f"{name} was ended at its limit of {limit:.0f} s.\n" if late else ""
        outcome = count(name, process.returncode or late, reports, said)
        self.outcomes.append(outcome)
        shown = said if outcome.failed else ""
        tests = f"{outcome.passed} tests good, " if reports else ""
        verdict = "FAILED" if outcome.failed else "ok"
        print(f"{shown}{verdict:8}{name} ({tests}{time.monotonic() - start:.0f} s)", flush=True)


def _reporting(folder: Path) -> dict[str, str]:
    folder.mkdir()
    return {
        "PYTEST_ADDOPTS": (
            "-p scripts.junit_files -p no:cacheprovider -o junit_logging=out-err -o junit_log_passing_tests=false"
        ),
        "PYTHONPATH": str(ROOT),
        "GB10_JUNIT_DIR": str(folder),
    }


def _side_by_side(jobs: Sequence[Callable[[], None]]) -> None:
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        for job in [pool.submit(job) for job in jobs]:
            job.result()


def _carry_out(run: Run, what: str, name: str) -> None:
    # Thousands of processes import these, and may not be allowed to write bytecode themselves.
    subprocess.run([sys.executable, "-m", "compileall", "-qq", "lab", "plugins", "scripts", "src"], cwd=ROOT)
    if what == "quick":
        _side_by_side([run.unit_tests, run.linters])
        return
    subprocess.run(command("true", root=True), check=False)  # Lets sudo ask once, before the lanes start.
    try:
        if what == "scenario":
            run.scenario(name)
        if what == "story":
            run.story(name)
        if what in ("main", "all"):
            _side_by_side(run.main_steps() + (run.story_steps() if what == "all" else []))
    finally:
        run.delete_saved_labs()


def _run(what: str, name: str) -> list[Outcome]:
    with tempfile.TemporaryDirectory(prefix="gb10-test-") as folder:
        run = Run(Path(folder))
        signal.signal(signal.SIGINT, run.stop)
        signal.signal(signal.SIGTERM, run.stop)
        _carry_out(run, what, name)
    return run.outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quick", "main", "all", "scenario", "story", "list"])
    parser.add_argument("name", nargs="?", default="", help="of the scenario or story")
    given = parser.parse_args()
    known = {"scenario": SCENARIOS, "story": sorted(stories(slow=True))}.get(given.what)
    if known and given.name.partition("::")[0] not in known:
        parser.error(f"there is no {given.what} {given.name!r}; choose from {', '.join(known)}")
    if given.what == "list":
        jobs = [("scenario", name) for name in SCENARIOS] + [("story", name) for name in stories()]
        print(json.dumps([{"target": target, "name": name} for target, name in jobs]))
        return 0
    outcomes = _run(given.what, given.name)
    print("\n".join(summary(outcomes)))
    return int(any(outcome.failed for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
