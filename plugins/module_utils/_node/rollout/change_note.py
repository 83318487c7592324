"""The note that a run leaves on every node before it stops a rank, and removes when the change has ended.

If the run is cut off, the note tells the head's watchdog which nodes took part and how far each has come.
"""

from dataclasses import asdict, fields, replace

from ..base.errors import NodeError
from ..base.store import exclusive, flush, read_json, write_json
from ..schema import paths, slots
from ..schema.step_records import Note, NoteState

FILE = paths.STATE / "change.json"


def read() -> Note | None:
    """Return this node's note, or None if it has none that can be used."""
    found = read_json(slots.own(FILE)) or {}
    try:
        return Note(**{field.name: found[field.name] for field in fields(Note)})
    except KeyError:
        return None


def _save(note: Note) -> None:
    write_json(slots.own(FILE), asdict(note), 0o600)
    flush(FILE.parent)


def write(note: Note) -> None:
    with exclusive(FILE.parent):
        _save(note)


def remove() -> None:
    with exclusive(FILE.parent):
        slots.own(FILE).unlink(missing_ok=True)


def require(change: str | None) -> None:
    """Refuse a step of a change that another run has ended or replaced. Its drain may have been lifted since."""
    if change and not ((note := read()) and note.id == change):
        raise NodeError("Another run has changed the cluster since this one began, so this one stops.")


def arrive(change: str | None) -> None:
    """Record the id of the change whose deployment this node has, or None. Only a difference is written."""
    with exclusive(FILE.parent):
        if (note := read()) and note.arrived != (note.id == change):
            _save(replace(note, arrived=note.id == change))


def mark_stopped() -> None:
    """Keep the watchdog from starting what the owner stops."""
    if note := read():
        write(replace(note, stopped=True))


def tell(change: str, state: NoteState, detail: str) -> bool:
    """Record the watchdog's progress, unless a run has replaced the note. Return whether that was news."""
    with exclusive(FILE.parent):
        note = read()
        if not note or note.id != change or (note.state, note.detail) == (state, detail):
            return False
        _save(replace(note, state=state, detail=detail))
        return True


def arrived_at() -> str | None:
    """Return the id of the change whose deployment this node has."""
    note = read()
    return note.id if note and note.arrived else None


def told() -> str:
    """Return what the watchdog last said about the change."""
    note = read()
    return note.detail if note else ""
