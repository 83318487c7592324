"""The machine that carries the lab: its folders, locks and tools."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

CACHE = Path("/var/cache/gb10-lab")
STATE = Path("/var/lib/gb10-lab")
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# A command or file that the lab needs, and the package that brings it.
_TOOLS = {
    "mmdebstrap": "mmdebstrap",
    "systemd-nspawn": "systemd-container",
    "ip": "iproute2",
    "nsenter": "util-linux",
    "mount": "mount",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "socat": "socat",
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
}


class LabError(Exception):
    """A failure whose message is meant for the person who runs the lab."""


class UsageError(LabError):
    """A request that the lab refuses before it changes anything."""


def say(message: str) -> None:
    """Report progress without disturbing standard output."""
    print(f"lab: {message}", file=sys.stderr, flush=True)


def tool(name: str) -> str:
    """Return the absolute path of a system command, whatever the caller's PATH is."""
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        raise LabError(f"{name} is not installed")
    return path


def run(command: str, *arguments: str | Path, stdin: str = "") -> str:
    """Run a system command and return its output; a failure carries the end of what it printed."""
    argv = [tool(command), *map(str, arguments)]
    env = {**os.environ, "PATH": SEARCH_PATH, "DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, env=env, check=False)
    if done.returncode:
        raise LabError(f"`{' '.join(argv)}` exited {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Poll until the condition holds, and say whether it did so in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def write_atomically(path: Path, text: str) -> None:
    """Replace a file so that a reader sees all of the old text or all of the new."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.write_text(text)
    draft.replace(path)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive lock, which the kernel releases if the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def require_root() -> None:
    """Refuse to go on without the right to make namespaces and mounts."""
    if os.geteuid() != 0:
        raise LabError("the lab makes namespaces and mounts, so it needs root; run it with sudo")


def _missing_packages(tools: Mapping[str, str]) -> list[str]:
    return sorted(
        {
            package
            for name, package in tools.items()
            if not (Path(name).exists() if name.startswith("/") else shutil.which(name, path=SEARCH_PATH))
        }
    )


def install_tools(tools: Mapping[str, str] = _TOOLS) -> None:
    """Install whichever of the lab's tools this machine lacks."""
    with locked(CACHE / "tools.lock"):
        if not (packages := _missing_packages(tools)):
            return
        say(f"installing {', '.join(packages)}")
        try:
            run("apt-get", "update")
        except LabError as error:
            say(f"going on with the package lists at hand, because {error}")
        run("apt-get", "-o", "DPkg::Lock::Timeout=300", "install", "--yes", "--no-install-recommends", *packages)
        if packages := _missing_packages(tools):
            raise LabError(f"could not install {', '.join(packages)}")
