"""The system job: install the Debian packages that a node lacks."""

import fcntl
import struct
import time
from collections.abc import Mapping
from pathlib import Path

from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import attempt, complaint, stream
from ..base.store import read_json, read_text, write_json
from ..schema import paths
from ..schema.job_specs import SystemJob

_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock")
# With SYSTEMD_OFFLINE, systemctl ignores the packages' requests to start or restart their services.
_APT_ENV = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "SYSTEMD_OFFLINE": "1"}
_INSTALL = ("install", "--no-install-recommends", "--no-remove", "--option=Dpkg::Options::=--force-confold")
_WITH_A_SERVICE = ("haproxy", "prometheus", "prometheus-alertmanager", "prometheus-node-exporter")
_FLOCK = "hhqqi"  # struct flock on 64-bit Linux


def _holder() -> str | None:
    """Describe the process that holds one of apt's locks, if any. apt itself can wait for only some of them."""
    for lock in filter(Path.exists, map(Path, _LOCKS)):
        with lock.open("rb") as stream_:
            answer = fcntl.fcntl(stream_, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))
        kind, *_, pid = struct.unpack(_FLOCK, answer)
        if kind != fcntl.F_UNLCK:
            return f"{(read_text(Path(f'/proc/{pid}/comm')) or 'another program').strip()} (process {pid}) holds {lock}"
    return None


def _apt(lock_timeout: int) -> list[str]:
    return ["apt-get", "--yes", "--quiet", f"--option=DPkg::Lock::Timeout={lock_timeout}"]


def status(package: str) -> str:
    """Return dpkg's status of a package, such as "installed"; empty if it does not know the package."""
    return attempt(["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]).stdout


def remove(package: str, purge: bool) -> None:
    done = attempt([*_apt(600), "purge" if purge else "remove", package], _APT_ENV, timeout=None)
    if done.returncode:
        raise NodeError(f"Could not remove the package {package}. Mend that and run again:\n{complaint(done, 5)}")


def _claimed() -> list[str]:
    record = read_json(paths.CLAIMED_SERVICES)
    return [] if record is None else list(record.get("services", ["haproxy"]))


def _claim_services(names: list[str]) -> None:
    """Record that we may turn off the services about to be installed, unless the owner has one of that name.

    Settings left from a removed package do not count as the owner's service: nobody expects it to run again.
    """
    for name in (name for name in names if name in _WITH_A_SERVICE):
        unit = attempt(["systemctl", "show", "--value", "--property=FragmentPath", f"{name}.service"]).stdout.strip()
        running = attempt(["systemctl", "is-active", f"{name}.service"]).returncode == 0
        if not running and not unit.startswith(("/etc/", "/usr/", "/lib/")):
            write_json(paths.CLAIMED_SERVICES, {"services": sorted({*_claimed(), name})})


def disable_packaged_services(check_mode: bool = False) -> bool:
    """Turn off the services that came with packages that we installed; once only, so the owner may use them later."""
    if (claimed := _claimed()) and not check_mode:
        if left := [
            name for name in claimed if attempt(["systemctl", "disable", "--now", f"{name}.service"]).returncode
        ]:
            write_json(paths.CLAIMED_SERVICES, {"services": left})
        else:
            paths.CLAIMED_SERVICES.unlink()
    return bool(claimed)


class Apt:
    """Run apt and dpkg in a job, waiting each time until other programs have released their locks."""

    def __init__(self, job: Job, env: Mapping[str, str], failure: str) -> None:
        self._job, self._env, self._failure = job, {**job.downloads["env"], **env}, failure
        self._lock_timeout = job.spec["lock_timeout"]
        self.get = _apt(self._lock_timeout)

    def run(self, step: str, command: list[str]) -> None:
        deadline = time.monotonic() + self._lock_timeout
        while holder := _holder():
            if time.monotonic() > deadline:
                raise NodeError(
                    f"{self._failure} {holder}, and did not let go of the dpkg lock within {self._lock_timeout} s "
                    "(spark_dpkg_lock_timeout). Let it finish and run again."
                )
            self._job.step(f"waiting: {holder}")
            time.sleep(1)
        self._job.step(step)
        if not {"update", "--download-only"} & {*command}:
            self._job.narrow()  # a later run lists fewer missing packages, and must not stop dpkg for that
        stream(command, self._failure, self._job.log, self._env)

    def finish_interrupted(self) -> None:
        if any(Path("/var/lib/dpkg/updates").glob("[0-9]*")):
            self.run("finishing an interrupted installation", ["dpkg", "--configure", "--pending", "--force-confold"])


def stage(job: Job[SystemJob]) -> None:
    names = job.spec["packages"]
    apt = Apt(job, _APT_ENV, f"Could not install {', '.join(names)}.")
    apt.finish_interrupted()
    try:
        apt.run("updating the package lists", [*apt.get, "update"])
    except NodeError as error:
        if _holder():
            raise
        job.log(str(error))  # one broken third-party source need not stop the installation
    _claim_services(names)
    if "earlyoom" in names:  # when it is removed again, the owner's old settings stay
        record = read_json(paths.OUR_EARLYOOM) or {"purge": status("earlyoom") != "config-files"}
        write_json(paths.OUR_EARLYOOM, record | {"finished": False})
    apt.run(f"installing {', '.join(names)}", [*apt.get, *_INSTALL, *names])
    attempt(["systemctl", "daemon-reload"])
    disable_packaged_services()
    if "earlyoom" in names:  # the package's own service would wait for swap to fill
        attempt(["systemctl", "disable", "--now", "earlyoom.service"])
        write_json(paths.OUR_EARLYOOM, record | {"finished": True})
