"""Identify the ansible-playbook process, so that the next run on this controller can tell at once if it has died."""

import contextlib
import getpass
import os
import socket
from pathlib import Path

from ....module_utils._node.base.store import read_text
from ....module_utils._node.schema.json_values import Json, digest


def _machine() -> str:
    """Return an id for this host, boot and PID namespace. Process ids are comparable only where it is the same."""
    parts = [socket.gethostname(), read_text(Path("/proc/sys/kernel/random/boot_id"))]
    with contextlib.suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
    return digest(parts)


def _start_time(pid: int) -> str | None:
    """Return a process's start time, an empty string if the system does not report it, or None if it has ended."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return None
    except PermissionError:
        pass
    fields = (read_text(Path(f"/proc/{pid}/stat")) or "").rpartition(")")[2].split()
    if not fields:
        return ""
    return None if fields[0] == "Z" else fields[19]


def person() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    return f"{user} on {socket.gethostname()}"


def describe(pid: int) -> Json:
    machine, birth, who = _machine(), _start_time(pid), f"process {pid} of {person()}"
    return {"id": digest([machine, pid, birth]), "machine": machine, "pid": pid, "birth": birth, "who": who}


def is_here(run: Json) -> bool:
    """Tell whether a run was started on this controller, in the same boot and PID namespace."""
    return bool(run["machine"] == _machine())


def has_ended(run: Json) -> bool:
    birth = _start_time(run["pid"]) if is_here(run) else ""
    return birth is None or birth not in ("", run["birth"])
