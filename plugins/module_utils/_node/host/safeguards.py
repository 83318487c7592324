"""Read the state of the journal's storage and of earlyoom, and undo what the role `safeguards` set up."""

import contextlib
import re
from pathlib import Path
from typing import Literal

from ..base import systemd
from ..base.process import attempt, run
from ..base.store import read_json
from ..base.unit_files import unit_file
from ..schema import paths
from . import system_packages


def volatile_journal() -> str | None:
    """Return the file that keeps the journal off the disk, "" if journald's default does, or None if it is kept."""
    settings = attempt(["systemd-analyze", "cat-config", "systemd/journald.conf"]).stdout
    file, source, storage = "", "", "auto"
    for header, value in re.findall(r"^# (/\S+\.conf)$|^\s*Storage\s*=\s*(\w+)", settings, re.MULTILINE):
        file = header or file
        source, storage = (file, value) if value else (source, storage)
    return None if storage == "persistent" or (storage == "auto" and Path("/var/log/journal").is_dir()) else source


def remove_journal_settings(check_mode: bool) -> bool:
    """Delete our file of journald's settings. What was logged stays: it is the whole machine's journal."""
    ours = paths.JOURNAL_SETTINGS.exists()
    if ours and not check_mode:
        paths.JOURNAL_SETTINGS.unlink()
        with contextlib.suppress(OSError):  # the owner has files there too
            paths.JOURNAL_SETTINGS.parent.rmdir()
        run(["systemctl", "restart", "systemd-journald"])  # unlike a stop, this keeps the services' streams
        attempt(["journalctl", "--flush"])
    return ours


def remove_carrier_settings(check_mode: bool) -> bool:
    ours = paths.CARRIER_SETTINGS.exists()
    if ours and not check_mode:
        paths.CARRIER_SETTINGS.unlink()
        attempt(["systemctl", "reload", "NetworkManager"])  # it may not be running
    return ours


def earlyoom() -> Literal["missing", "installed", "owners"]:
    """Tell whether the owner runs earlyoom, and otherwise whether its package is completely installed."""
    if not (read_json(paths.OUR_EARLYOOM) or {"finished": True})["finished"]:
        return "missing"
    state = systemd.show(["earlyoom"])["earlyoom"]
    if systemd.alive(state) or state["UnitFileState"] == "enabled":
        return "owners"
    return "installed" if system_packages.status("earlyoom") == "installed" else "missing"


def remove_earlyoom(check_mode: bool) -> bool:
    """Remove our unit, and the package if we installed it and the owner has not begun to use it."""
    removed, record = systemd.remove_service(unit_file("gb10-earlyoom"), [], check_mode), read_json(paths.OUR_EARLYOOM)
    if record and not check_mode:
        if system_packages.status("earlyoom") not in ("", "not-installed") and earlyoom() != "owners":
            system_packages.remove("earlyoom", record["purge"])
        paths.OUR_EARLYOOM.unlink()
    return removed or record is not None
