"""The lab's processes. Each lives in one of the lab's control groups, so no stored process id can go stale."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lab.host import LabError, tool, wait_until

_ROOT = Path("/sys/fs/cgroup")


def _hierarchies() -> list[Path]:
    """The unified hierarchy first, then systemd's own on a hybrid host."""
    if (_ROOT / "cgroup.controllers").exists():
        return [_ROOT]
    if not (_ROOT / "unified/cgroup.procs").exists():
        raise LabError("the lab needs the unified control group hierarchy, and this machine has not mounted it")
    return [path for path in (_ROOT / "unified", _ROOT / "systemd") if path.is_dir()]


def _groups(cgroup: Path) -> list[Path]:
    """A group and all below it, deepest first."""
    return [Path(folder) for root in _hierarchies() for folder, _, _ in os.walk(root / cgroup, topdown=False)]


def members(cgroup: Path) -> set[int]:
    """Return the processes in a group and below it."""
    found: set[int] = set()
    for group in _groups(cgroup):
        with suppress(OSError):
            found.update(map(int, (group / "cgroup.procs").read_text().split()))
    return found - {0}


def within(cgroup: Path, argv: Sequence[str]) -> list[str]:
    """Make a group, and wrap a command so that it joins the group before it does anything else."""
    script = ""
    for root in _hierarchies():
        (root / cgroup).mkdir(parents=True, exist_ok=True)
        script += f"echo $$ >{root / cgroup}/cgroup.procs; "
    return [tool("sh"), "-ec", script + 'exec "$@"', "sh", *argv]


def start_daemon(cgroup: Path, log: Path, module: str, *arguments: str) -> None:
    """Run one of the lab's modules so that it outlives the caller."""
    with log.open("ab") as output:
        subprocess.run(
            within(cgroup, [tool("setsid"), "--fork", sys.executable, "-m", module, *arguments]),
            cwd=Path(__file__).parent.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            check=True,
        )


def kill(pids: Iterable[int]) -> None:
    """End processes at once."""
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def destroy(cgroup: Path) -> None:
    """End every process in a group and remove the group."""

    def gone() -> bool:
        kill(members(cgroup))
        for group in _groups(cgroup):
            with suppress(OSError):
                group.rmdir()
        return not _groups(cgroup)

    if not wait_until(gone, 60):
        raise LabError(f"processes {sorted(members(cgroup))} in the control group {cgroup} do not end")
