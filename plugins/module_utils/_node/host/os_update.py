"""Simulate, download and install the system's updates.

apt works from package lists of our own, which only the simulation renews. So what is installed is what was shown,
whatever apt's daily timer fetches meanwhile.
"""

import contextlib
import json
import math
import re
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from ..base import jobs, systemd
from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import attempt, complaint, redact, run
from ..schema import paths
from ..schema.job_specs import UpdateJob
from ..schema.update_records import Simulation
from . import connectx_flash, grub
from .system_packages import Apt

REBOOT_REQUIRED = Path("/run/reboot-required")  # as Ubuntu's packages leave it
_LISTS = paths.CACHE / "apt-lists"
_ENV = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
_NOTHING_TO_DO = 2  # fwupdmgr's status
_FIRMWARE_SECONDS = 1800


def is_installing() -> bool:
    return systemd.is_alive(jobs.unit("update-install"))


def require_idle() -> None:
    if is_installing():
        raise NodeError("An update is still being installed here. Run update.yml, which waits for it and finishes it.")


def _options(lists: Path) -> list[str]:
    settings = (
        f"Dir::State::Lists={lists}",
        "Dir::Cache::pkgcache=",
        "Dir::Cache::srcpkgcache=",
        "APT::Get::Never-Include-Phased-Updates=true",  # Ubuntu offers those to some machines and not to others
        "APT::Get::AutomaticRemove=false",  # the old kernel stays
        "Dpkg::Options::=--force-confold",
    )
    return [f"--option={setting}" for setting in settings]


def _fwupdmgr(env: Mapping[str, str], *arguments: str) -> str | None:
    """Return fwupdmgr's output, or None if it had nothing to do."""
    done = attempt(["fwupdmgr", *arguments], env, _FIRMWARE_SECONDS)
    if done.returncode not in (0, _NOTHING_TO_DO):
        raise NodeError(f"`fwupdmgr {arguments[0]}` failed:\n{complaint(done, 5)}")
    return None if done.returncode else done.stdout


def _firmware(env: Mapping[str, str], refresh: bool) -> list[str]:
    if refresh:
        _fwupdmgr(env, "refresh", "--force", "--assume-yes")
    devices = json.loads(_fwupdmgr(env, "get-updates", "--json") or "{}").get("Devices", ())
    return [
        f"{device['Name']} {device.get('Version', '?')} -> {device['Releases'][0]['Version']}"
        for device in devices
        if device.get("Releases")
    ]


def _installed() -> dict[str, str]:
    rows = run(["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Version}\n"]).splitlines()
    fields = (row.split(" ") for row in rows)
    return {name: version for status, name, version in fields if status not in ("not-installed", "config-files")}


def read_simulation(output: str) -> tuple[dict[str, str], list[str], list[str]]:
    """Return what apt says that it would install, remove and keep back."""
    installs = dict(re.findall(r"(?m)^Inst ([^\s:]+)\S* (?:\[\S+\] )?\((\S+)", output))
    removes = [name for name in re.findall(r"(?m)^(?:Remv|Purg) ([^\s:]+)", output) if name not in installs]
    kept = re.search(r"(?m)^The following packages have been kept back:\n((?: .*\n)+)", output)
    return installs, removes, kept[1].split() if kept else []


def read_failed_sources(output: str) -> dict[str, str]:
    """Return the address of each source that `apt-get update` could not use, with its reason."""
    return dict(re.findall(r"(?m)^Err:\d+ (\S+).*\n +(.*)", redact(output)))


def _fetch_lists(lists: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Refresh the package lists, and return the sources that failed. Their old lists are deleted."""
    # Without --error-on, a source that cannot be reached would look like one without updates.
    command = ["apt-get", "--quiet", *_options(lists), "--error-on=any", "update"]
    (lists / "partial").mkdir(parents=True, exist_ok=True)
    lists.chmod(0o755)
    if not (done := attempt(command, env, timeout=900)).returncode:
        return {}
    if read_failed_sources(done.stdout):  # apt would go on with their old lists, and fail at the download
        for path in lists.iterdir():
            if path.is_file() and path.name != "lock":
                path.unlink()
        done = attempt(command, env, timeout=900)
    if done.returncode and not read_failed_sources(done.stdout):
        raise NodeError(f"`apt-get update` failed:\n{redact(complaint(done))}")
    return read_failed_sources(done.stdout)


def simulate(proxies: Mapping[str, str], firmware: bool, check_mode: bool) -> Simulation:
    """Fetch the package lists, and ask apt what it would do. In check mode the lists are thrown away again."""
    env = {**proxies, **_ENV}
    with tempfile.TemporaryDirectory() if check_mode else contextlib.nullcontext(str(_LISTS)) as name:
        failed_sources = _fetch_lists(lists := Path(name), env)
        output = run(["apt-get", "--simulate", *_options(lists), "--fix-broken", "dist-upgrade"], env, timeout=300)
    installs, removes, held_back = read_simulation(output)
    return Simulation(
        installed=_installed(),
        installs=installs,
        removes=removes,
        held_back=held_back,
        is_unfinished=is_installing() or bool(attempt(["dpkg", "--audit"]).stdout.strip()),
        firmware=_firmware(proxies, refresh=not check_mode) if firmware else [],
        grub=grub.read(Path("/")),
        failed_sources=failed_sources,
    )


def stage(job: Job[UpdateJob]) -> None:
    apt = Apt(job, _ENV, "The update failed." if job.spec["install"] else "The updates could not be downloaded.")
    upgrade = [*apt.get, *_options(_LISTS), "--fix-broken", "dist-upgrade"]
    if not job.spec["install"]:
        # apt downloads nothing while dpkg is interrupted, and then the packages are here already.
        if not any(Path("/var/lib/dpkg/updates").glob("[0-9]*")):
            apt.run("downloading the updates", [*upgrade, "--download-only"])
        return
    if job.spec["needs_reboot"]:  # first, since a later run no longer sees what this one has installed
        REBOOT_REQUIRED.touch()
    apt.finish_interrupted()
    apt.run("installing the updates", upgrade)
    if job.spec["firmware"]:
        job.step("installing firmware")
        connectx_flash.wait(time.time(), math.inf)  # the packages may have started a flash
        job.log(_fwupdmgr(job.downloads["env"], "upgrade", "--assume-yes", "--no-reboot-check") or "No new firmware.")
