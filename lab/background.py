"""A playbook in the background, whose output a test can wait for, and which it can kill as a power cut would."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress

from .owner import Owner

# The tasks at which tests step in. Ansible names a task when its first node has finished it.
TASKS = {
    "lock": "Keep other runs out",
    "survey": "Compare what runs",
    "plan the change": "Decide which nodes change together",
    "switch": "Stop the ranks and switch them",
    "start": "Start the ranks",
}


class Run:
    def __init__(self, owner: Owner, *options: str, playbook: str = "site.yml") -> None:
        self.process, self.output = owner.start_play(playbook, *options), ""
        assert self.process.stdout is not None
        self._lines = self.process.stdout

    def until(self, text: str) -> None:
        for line in self._lines:
            self.output += line
            if text in line:
                return
        raise AssertionError(f"The run ended without {text!r}:\n{self.output}")

    def reach(self, task: str) -> None:
        """Wait for one of TASKS."""
        self.until(TASKS[task])

    def _end(self, fails: bool) -> str:
        self.output += self._lines.read()
        if bool(self.process.wait()) != fails:
            raise AssertionError(f"The run ended with status {self.process.returncode}:\n{self.output}")
        return " ".join(self.output.split())

    def failure(self) -> str:
        return self._end(fails=True)

    def success(self) -> str:
        return self._end(fails=False)

    def kill(self) -> None:
        kill(self.process)
        self._lines.close()


def kill(process: subprocess.Popen[str]) -> None:
    """Kill a process with its descendants. Ansible's workers lead sessions of their own."""
    for pid in _family(process.pid) if process.poll() is None else ():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()


def _family(pid: int) -> list[int]:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    children = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True, text=True).stdout.split()
    return [pid, *(member for child in children for member in _family(int(child)))]
