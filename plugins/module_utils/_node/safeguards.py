"""What keeps a node reachable and its past readable: the journal on disk and, on request, earlyoom and a clock cap."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from . import paths, systemd
from .errors import NodeError
from .process import attempt, complaint, redact, run
from .store import FORMAT, Json, read_json, read_text, write_bytes, write_json

EARLYOOM, CLOCK = "gb10-earlyoom", "gb10-gpu-clock"
_JOURNAL = Path("/var/log/journal")
_JOURNAL_SETTINGS = Path("/etc/systemd/journald.conf.d/70-gb10.conf")
_OUR_PACKAGE = paths.STATE / "installed-earlyoom.json"
_HEADER = f"# Written by gb10.cluster, format {FORMAT}.\n"

# The GPU's memory cannot be swapped out, so free swap (-s) is no reason to wait.
_EARLYOOM_UNIT = f"""{_HEADER}[Unit]
Description=End the engine before exhausted memory freezes the machine

[Service]
Type=exec
ExecStart=earlyoom -m 2,1 -s 100,100 -r 0 --prefer "^(VLLM::|vllm|ray::)" \\
  --avoid "^(sshd|systemd|dbus-|NetworkManager|haproxy|gb10-node)"
Restart=always
RestartSec=5
DynamicUser=yes
AmbientCapabilities=CAP_KILL CAP_IPC_LOCK
CapabilityBoundingSet=CAP_KILL CAP_IPC_LOCK
Nice=-20
OOMScoreAdjust=-900
ProtectHome=yes

[Install]
WantedBy=multi-user.target
"""


def _clock_unit(limit: int) -> str:
    return f"""{_HEADER}[Unit]
Description=Cap the GPU's clock at {limit} MHz
After=nvidia-persistenced.service
Before=ray-head.service ray-worker.service vllm-serve.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nvidia-smi -lgc 200,{limit}
ExecStop=nvidia-smi -rgc
TimeoutStartSec=60
# The driver may not be ready when the machine boots.
Restart=on-failure
RestartSec=10

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Apt:
    lock_timeout: int = 600
    proxies: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *words: str) -> str | None:
        """Run apt-get, and give its complaint if it fails."""
        env = {**self.proxies, "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
        command = ["apt-get", "--yes", "--quiet", f"--option=DPkg::Lock::Timeout={self.lock_timeout}", *words]
        done = attempt(command, env, timeout=None)
        return redact(complaint(done, 5)) if done.returncode else None


def _unit_file(unit: str) -> Path:
    return paths.UNITS / f"{unit}.service"


def _drop_unit(unit: str, check_mode: bool) -> bool:
    if not _unit_file(unit).exists():
        return False
    if not check_mode:
        run(["systemctl", "disable", "--now", unit])
        attempt(["systemctl", "reset-failed", unit])
        _unit_file(unit).unlink()
        run(["systemctl", "daemon-reload"])
    return True


def _run_unit(unit: str, text: str, failure: str, check_mode: bool) -> bool:
    if read_text(_unit_file(unit)) == text:
        state = systemd.show([unit])[unit]
        if (state["ActiveState"], state["UnitFileState"]) == ("active", "enabled"):
            return False
    if not check_mode:
        since = time.time()
        write_bytes(_unit_file(unit), text.encode())
        run(["systemctl", "enable", unit])  # enabling also reloads the unit files
        if attempt(["systemctl", "restart", unit]).returncode:
            attempt(["journalctl", "--sync"])
            said = "\n".join(systemd.journal(unit, since, 8))
            _drop_unit(unit, check_mode)
            raise NodeError(f"{failure} The journal says:\n{said}")
    return True


def _storage() -> str:
    """Where journald is told to keep the journal; the last of its files to say so wins."""
    settings = attempt(["systemd-analyze", "cat-config", "systemd/journald.conf"]).stdout
    return str(["auto", *re.findall(r"^\s*Storage\s*=\s*(\w+)", settings, re.MULTILINE)][-1])


def _reread_journal_settings() -> None:
    run(["systemctl", "restart", "systemd-journald"])  # unlike a stop, this keeps the services' streams
    attempt(["journalctl", "--flush"])


def _keep_journal(notes: list[str], check_mode: bool) -> bool:
    storage, text = _storage(), f"{_HEADER}[Journal]\nStorage=persistent\n"
    if storage == "persistent" or (storage == "auto" and _JOURNAL.is_dir()):
        return False
    changed = read_text(_JOURNAL_SETTINGS) != text
    if changed and check_mode:
        return True
    if changed:
        _JOURNAL_SETTINGS.parent.mkdir(0o755, exist_ok=True)
        write_bytes(_JOURNAL_SETTINGS, text.encode())
        _reread_journal_settings()
    if (storage := _storage()) != "persistent":
        notes.append(
            f"A file in journald.conf.d sets Storage={storage}, so the journal of a boot that froze will be lost. "
            "`systemd-analyze cat-config systemd/journald.conf` shows which."
        )
    return changed


def _release_journal(check_mode: bool) -> bool:
    """What was logged stays: it is the whole machine's journal."""
    ours = _JOURNAL_SETTINGS.exists()
    if ours and not check_mode:
        _JOURNAL_SETTINGS.unlink()
        if not any(_JOURNAL_SETTINGS.parent.iterdir()):
            _JOURNAL_SETTINGS.parent.rmdir()
        _reread_journal_settings()
    return ours


def _package_status() -> str:
    return attempt(["dpkg-query", "--show", "--showformat=${db:Status-Status}", "earlyoom"]).stdout


def _owner_runs_earlyoom() -> bool:
    state = systemd.show(["earlyoom"])["earlyoom"]
    return systemd.alive(state) or state["UnitFileState"] == "enabled"


def _install_earlyoom(apt: Apt) -> None:
    """The package starts a service of its own, which waits for swap to fill. That one never gets to run."""
    if not (record := read_json(_OUR_PACKAGE)):
        record = {"purge": _package_status() != "config-files"}  # the owner's old settings stay
    write_json(_OUR_PACKAGE, {**record, "finished": False})
    run(["systemctl", "mask", "--runtime", "earlyoom.service"])
    try:
        apt("update")  # one broken third-party source need not stop the installation
        options = ["--no-install-recommends", "--no-remove", "--option=Dpkg::Options::=--force-confold"]
        failure = apt("install", *options, "earlyoom")
    finally:
        run(["systemctl", "unmask", "--runtime", "earlyoom.service"])
        attempt(["systemctl", "disable", "--now", "earlyoom.service"])
    write_json(_OUR_PACKAGE, {**record, "finished": True})
    if failure:
        raise NodeError(f"Could not install earlyoom. Mend that, or unset spark_earlyoom. apt says:\n{failure}")


def _interrupted() -> bool:
    return not (read_json(_OUR_PACKAGE) or {"finished": True})["finished"]


def _earlyoom_on(apt: Apt, notes: list[str], check_mode: bool) -> bool:
    if not _interrupted() and _owner_runs_earlyoom():
        notes.append(
            "earlyoom.service is your own, so it keeps its settings and ours is not run. Give it `-s 100,100`, or it "
            "waits until swap is full; or disable it and run again."
        )
        return _drop_unit(EARLYOOM, check_mode)
    missing = _interrupted() or _package_status() != "installed"
    if missing and not check_mode:
        _install_earlyoom(apt)
    return _run_unit(EARLYOOM, _EARLYOOM_UNIT, "earlyoom does not start (spark_earlyoom).", check_mode) or missing


def _earlyoom_off(apt: Apt, check_mode: bool) -> bool:
    dropped, record = _drop_unit(EARLYOOM, check_mode), read_json(_OUR_PACKAGE)
    if record and not check_mode:
        attempt(["systemctl", "unmask", "--runtime", "earlyoom.service"])
        unused = _package_status() not in ("", "not-installed") and (_interrupted() or not _owner_runs_earlyoom())
        if unused and (failure := apt("purge" if record["purge"] else "remove", "earlyoom")):
            raise NodeError(f"Could not remove the package earlyoom. Mend that and run again. apt says:\n{failure}")
        _OUR_PACKAGE.unlink()
    return dropped or record is not None


def _cap_clock(limit: int | None, check_mode: bool) -> bool:
    if limit is None:
        return _drop_unit(CLOCK, check_mode)
    failure = f"nvidia-smi does not cap the GPU's clock at {limit} MHz. Change or unset spark_gpu_clock_limit."
    return _run_unit(CLOCK, _clock_unit(limit), failure, check_mode)


def apply(earlyoom: bool, limit: int | None, apt: Apt, check_mode: bool) -> Json:
    notes: list[str] = []
    changes = [
        _keep_journal(notes, check_mode),
        _earlyoom_on(apt, notes, check_mode) if earlyoom else _earlyoom_off(apt, check_mode),
        _cap_clock(limit, check_mode),
    ]
    return {"changed": any(changes), "notes": notes}


def remove(check_mode: bool) -> bool:
    """Give everything back. This reads a record under /var/lib/gb10, so it comes before that folder goes."""
    changes = [_earlyoom_off(Apt(), check_mode), _cap_clock(None, check_mode), _release_journal(check_mode)]
    return any(changes)
