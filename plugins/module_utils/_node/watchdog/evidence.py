"""Save a node's logs and state just before the watchdog stops its ranks."""

import re
import time
from collections.abc import Mapping
from pathlib import Path

from ..base import credentials
from ..base.errors import NodeError
from ..base.process import Command, attempt, redact
from ..base.store import read_text, remove, write_bytes, write_json
from ..engine import rank_processes
from ..schema.deployments import Deployment
from ..schema.json_values import Json
from ..schema.slots import Slot
from . import places

KEPT = 20
LARGEST = 2**20
_NAME = re.compile(r"\d{8}T\d{6}Z")


def name_at(moment: float) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(moment))


def _output(command: Command) -> str:
    done = attempt(command, timeout=3)
    return done.stdout or done.stderr


def gather(slot: Slot, units: list[str]) -> dict[str, str]:
    """Return each evidence file's text. The journals include the previous boot, in case of a reboot."""
    journal = ["journalctl", "--quiet", "--all", "--utc", "--output=short-iso-precise"]
    pids = ",".join(str(found.pid) for found in rank_processes.processes(slot, units))
    columns = "pid,ppid,stat,wchan:24,rss,pcpu,etime,args"
    return {
        "processes.txt": _output(["ps", "-ww", "-o", columns, "-p", pids]) if pids else "No rank has a process.\n",
        "memory.txt": "".join(read_text(Path("/proc", name)) or "" for name in ("meminfo", "pressure/memory")),
        "links.txt": _output(["ip", "-brief", "-4", "address"]),
        **{f"{unit}.log": _output([*journal, "--lines=2000", f"--unit={slot.unit(unit)}"]) for unit in units},
        "kernel.log": _output([*journal, "--lines=300", "--dmesg"]),
    }


def store(slot: Slot, name: str, reason: Json, texts: Mapping[str, str]) -> None:
    """Write a folder of evidence with the secrets redacted, and delete the oldest folders."""
    secrets, folder = credentials.values(), slot.own(places.EVIDENCE) / name
    slot.own(places.EVIDENCE).mkdir(0o750, exist_ok=True)
    for old in sorted(path for path in slot.own(places.EVIDENCE).iterdir() if _NAME.fullmatch(path.name))[: 1 - KEPT]:
        remove(old)
    folder.mkdir(0o750, exist_ok=True)
    write_json(folder / "reason.json", reason, 0o640)
    for file, text in texts.items():
        write_bytes(folder / file, redact(text, secrets).encode()[-LARGEST:], 0o640)


def save(slot: Slot, document: Deployment, name: str, reason: Json, metrics: str) -> None:
    """Save the evidence of a restart, once. A node that was unreachable when the restart began saves it later."""
    if not _NAME.fullmatch(name):
        raise NodeError(f"{name!r} is no name for a folder of evidence")
    if not (slot.own(places.EVIDENCE) / name).exists():
        store(slot, name, reason, gather(slot, list(document["units"])) | ({"metrics.txt": metrics} if metrics else {}))
