"""The system job: install the Debian packages that a node lacks."""

from __future__ import annotations

import fcntl
import struct
import time
from pathlib import Path

from . import paths
from .errors import NodeError
from .jobs import Job
from .process import attempt, stream
from .store import read_json, read_text, write_json

_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock")
_FLOCK = "hhqqi"  # struct flock on 64-bit Linux


def _holder() -> str | None:
    """Who holds one of apt's locks. apt itself can wait for only some of them."""
    for lock in filter(Path.exists, map(Path, _LOCKS)):
        with lock.open("rb") as stream_:
            answer = fcntl.fcntl(stream_, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))
        kind, *_, pid = struct.unpack(_FLOCK, answer)
        if kind != fcntl.F_UNLCK:
            return f"{(read_text(Path(f'/proc/{pid}/comm')) or 'another program').strip()} (process {pid}) holds {lock}"
    return None


def _claim_haproxy(names: list[str]) -> None:
    """Note that the HAProxy about to be installed is ours. One that the owner built or once configured is not."""
    theirs = Path("/etc/haproxy").exists() or attempt(["systemctl", "cat", "haproxy.service"]).returncode == 0
    if "haproxy" in names and not theirs:
        write_json(paths.OUR_HAPROXY, {})


def quiet_haproxy(check_mode: bool = False) -> bool:
    """Turn off the service that came with a package that we installed; once only, so the owner may use it later."""
    if read_json(paths.OUR_HAPROXY) is None:
        return False
    if not check_mode and attempt(["systemctl", "disable", "--now", "haproxy.service"]).returncode == 0:
        paths.OUR_HAPROXY.unlink()
    return True


def stage(job: Job) -> None:
    names, patience = job.spec["packages"], job.spec["lock_timeout"]
    env = {**job.downloads["env"], "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    apt = ["apt-get", "--yes", "--quiet", f"--option=DPkg::Lock::Timeout={patience}"]
    failure = f"Could not install {', '.join(names)}."

    def run(step: str, command: list[str]) -> None:
        deadline = time.monotonic() + patience
        while holder := _holder():
            if time.monotonic() > deadline:
                raise NodeError(
                    f"{failure} {holder}, and did not let go of the dpkg lock within {patience} s "
                    "(spark_dpkg_lock_timeout). Let it finish and run again."
                )
            job.step(f"waiting: {holder}")
            time.sleep(1)
        job.step(step)
        if "update" not in command:
            job.narrow()  # the next run misses fewer packages, and must not stop dpkg for that
        stream(command, failure, job.log, env)

    if any(Path("/var/lib/dpkg/updates").glob("[0-9]*")):
        run("finishing an interrupted installation", ["dpkg", "--configure", "--pending", "--force-confold"])
    try:
        run("updating the package lists", [*apt, "update"])
    except NodeError as error:
        if _holder():
            raise
        job.log(str(error))  # one broken third-party source need not stop the installation
    _claim_haproxy(names)
    run(f"installing {', '.join(names)}", [*apt, "install", "--no-install-recommends", "--no-remove", *names])
    quiet_haproxy()
