"""Read the journal entry by entry, so that its size does not matter."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Generator, Sequence
from typing import Any, TypedDict

from ..base.errors import NodeError
from ..base.process import SYSTEM_PATH
from ..schema.json_values import Json

_FIELDS = "MESSAGE,MESSAGE_ID,UNIT,_SYSTEMD_UNIT,COREDUMP_UNIT,INVOCATION_ID,_SYSTEMD_INVOCATION_ID,_TRANSPORT"
_EVENTS = {  # systemd's catalogue
    "39f53479d3a045ac8e11786248231fbf": "started",
    "de5b426a63be47a7b6ac3eaac82e2f6f": "stopping",
    "98e322203f7a4ed290d09fe03c09fe15": "exited",
}
_EMPTY_JOURNAL_MESSAGES = (
    "No data available",
    "No journal boot entry",
    "no persistent journal",
    "No such boot",
    "No journal f",
)


class Entry(TypedDict):
    time: float
    unit: str
    text: str
    run: str  # one start of the unit
    event: str  # what systemd said, if it is one of _EVENTS
    cursor: str


def _text(value: Any) -> str:
    """Return a field as text. The journal gives bytes if it is not printable, and a list if it occurs twice."""
    if isinstance(value, list):
        if all(isinstance(item, int) for item in value):
            return bytes(value).decode(errors="replace")
        return " ".join(map(_text, value))
    return str(value or "")


def parse(fields: Json) -> Entry:
    def first(*names: str) -> str:
        return next((_text(fields[name]) for name in names if fields.get(name)), "")

    unit = "kernel" if fields.get("_TRANSPORT") == "kernel" else first("UNIT", "COREDUMP_UNIT", "_SYSTEMD_UNIT")
    return Entry(
        time=int(fields["__REALTIME_TIMESTAMP"]) / 1e6,
        unit=unit.removesuffix(".service"),
        text=first("MESSAGE"),
        run=first("INVOCATION_ID", "_SYSTEMD_INVOCATION_ID"),
        event=_EVENTS.get(first("MESSAGE_ID"), ""),
        cursor=fields["__CURSOR"],
    )


def of_units(units: Sequence[str]) -> list[str]:
    return [f"--unit={unit}" for unit in units]


def read(options: Sequence[str]) -> Generator[Entry, None, None]:
    """Yield the journal's entries. Closing the generator ends journalctl."""
    command = ["journalctl", "--quiet", "--all", "--no-pager", "--output=json", f"--output-fields={_FIELDS}", *options]
    env = {"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8"}
    with (
        tempfile.TemporaryFile(dir="/dev/shm") as errors,  # the disk may be full
        subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        try:
            for line in child.stdout or ():
                with contextlib.suppress(ValueError):  # a power cut leaves damaged entries
                    yield parse(json.loads(line))
            child.wait()
        finally:
            child.kill()
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip()
        if child.returncode and said and not any(words in said for words in _EMPTY_JOURNAL_MESSAGES):
            raise NodeError(f"The journal cannot be read: {said[-300:]}")
