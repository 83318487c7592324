"""One node's power and shell."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab import inventory, processes
from lab.host import SEARCH_PATH, LabError, tool, wait_until
from lab.image import LOGIN
from lab.layout import Layout

_BOOT_SECONDS = 180
# Longer than the time that systemd gives a unit to stop.
_SHUTDOWN_SECONDS = 300
NSPAWN_STATE = Path("/run/systemd/nspawn")


@dataclass(frozen=True)
class Machine:
    """A node that has a disk and a network namespace, whether or not it is running."""

    layout: Layout
    node: str
    address: str

    @property
    def console(self) -> Path:
        return self.layout.node(self.node) / "console.log"

    def init(self) -> int | None:
        """Return the host's process id for the node's systemd, if it runs."""
        candidates = []
        for pid in processes.members(self.layout.cgroup(self.node, "machine")):
            with suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_text()
                ids = status.partition("NSpid:")[2].partition("\n")[0].split()
                if len(ids) > 1 and ids[-1] == "1" and status.startswith("Name:\tsystemd"):
                    candidates.append((len(ids), pid))
        # A container inside the node has a process 1 too, one level further down.
        return min(candidates)[1] if candidates else None

    def powered(self) -> bool:
        return bool(processes.members(self.layout.cgroup(self.node)))

    def command(self, argv: Sequence[str]) -> list[str]:
        """Wrap a command so that it runs as root on the node, with none of the host's environment."""
        if (pid := self.init()) is None:
            raise LabError(f"{self.node} is not running")
        return [
            *(tool("nsenter"), f"--target={pid}", "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"),
            # A shutdown stops every process. nsenter would stop with its child, never reap it, and so hang the node.
            *("--no-fork", "/bin/sh", "-c", '"$@"; exit', "sh"),
            *("/usr/bin/env", "-i", f"PATH={SEARCH_PATH}", "HOME=/root", "USER=root", "LANG=C.UTF-8", *argv),
        ]

    def start(self, image: str, cuda: str) -> None:
        """Switch the node on, without waiting for it."""
        if not self.powered():
            cgroup = self.layout.cgroup(self.node, "supervisor")
            processes.start_daemon(cgroup, self.console, "lab.supervisor", self.layout.name, self.node, image, cuda)

    def _answers(self) -> bool:
        options = ["-o", "ControlPath=none", "-o", "BatchMode=yes", "-o", "ConnectTimeout=5"]
        command = [tool("ssh"), *options, *inventory.ssh_options(self.layout), "-i", str(self.layout.ssh / "key")]
        target = f"{LOGIN}@{self.address}"
        done = subprocess.run([*command, target, "true"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return done.returncode == 0

    def wait_for_ssh(self) -> None:
        """Wait until the login user can run a command."""
        if not (wait_until(lambda: not self.powered() or self._answers(), _BOOT_SECONDS) and self.powered()):
            ending = self.console.read_text(errors="replace")[-2000:]
            raise LabError(f"{self.node} does not answer SSH. Its console ends:\n{ending}")

    def request(self, action: str) -> int:
        """Ask systemd to `reboot` or `poweroff`, and return the process id that is about to end."""
        if (pid := self.init()) is None:
            raise LabError(f"{self.node} is not running")
        # The shutdown may end systemctl before it exits, so its status means nothing.
        subprocess.run(self.command(["systemctl", action]), stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return pid

    def wait_for_shutdown(self, pid: int) -> None:
        if not wait_until(lambda: not Path(f"/proc/{pid}/ns/pid").exists(), _SHUTDOWN_SECONDS):
            raise LabError(f"{self.node} did not shut down; see {self.console}")

    def stop(self, *, hard: bool) -> None:
        """Shut the node down, or cut its power."""
        if not hard and self.init() is not None:
            self.wait_for_shutdown(self.request("poweroff"))

        def off() -> bool:
            processes.kill(processes.members(self.layout.cgroup(self.node, "machine")))
            return not self.powered()

        wait_until(off, 30)
        processes.destroy(self.layout.cgroup(self.node))
        remove_nspawn_state(self.layout.namespace(self.node))


def remove_nspawn_state(pattern: str) -> None:
    """Remove the folders that systemd-nspawn leaves behind when it is killed."""
    for path in (*NSPAWN_STATE.glob(pattern), *NSPAWN_STATE.glob(f"*/{pattern}")):
        shutil.rmtree(path, ignore_errors=True)
