"""The SQLite files that count requests and tokens. They hold names and numbers, and no request's text.

A router adds to its own file, under that file's random `source`. Every node keeps a copy of the rows of all sources.
A row only grows, so of two versions the larger is the later, and copies can be merged in any order and any number of
times.
"""

import contextlib
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..base.errors import NodeError
from ..base.store import FORMAT

KEPT_DAYS, MOST_ROWS = 400, 200_000
PAGE = 2500  # rows; two pages fit into one message between nodes
COUNTS = ("requests", "prompt_tokens", "cached_tokens", "completion_tokens")
_NUMBERS = ", ".join(f"{name} INTEGER NOT NULL" for name in COUNTS)
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS own (source TEXT NOT NULL)",
    f"""CREATE TABLE IF NOT EXISTS usage (source TEXT, day TEXT, key TEXT, model TEXT, {_NUMBERS}, version INTEGER,
        PRIMARY KEY (day, source, key, model))""",
    "CREATE INDEX IF NOT EXISTS usage_by_version ON usage (version)",
    # For Prometheus, whose counters must not fall when a day is dropped.
    f"""CREATE TABLE IF NOT EXISTS totals (key TEXT, model TEXT, status INTEGER, {_NUMBERS}, day TEXT,
        PRIMARY KEY (key, model, status))""",
    f"PRAGMA user_version = {FORMAT}",
)
_ADD = ", ".join(f"{name} = {name} + excluded.{name}" for name in COUNTS)
_LARGER = ", ".join(f"{name} = max({name}, excluded.{name})" for name in COUNTS)
_IS_LARGER = " OR ".join(f"excluded.{name} > {name}" for name in COUNTS)
_INSERT = """INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, (SELECT coalesce(max(version), 0) + 1 FROM usage))
    ON CONFLICT DO UPDATE SET version = excluded.version, """
Cursor = tuple[str, int]  # a file's source, and the last version that was read from it


class Tokens(NamedTuple):
    prompt: int = 0
    cached: int = 0  # a part of the prompt
    completion: int = 0


class Row(NamedTuple):
    source: str
    day: str
    key: str
    model: str
    requests: int
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int


class Group(NamedTuple):
    """What a router sums its requests by."""

    day: str
    key: str
    model: str
    status: int
    is_use: bool  # the model has worked on them


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


@contextlib.contextmanager
def _opened(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Yield a connection whose work is one transaction. A writer sets a damaged file aside, and succeeds next time."""
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", 2, uri=True)) as database, database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise NodeError(f"{path} has format {version}, from a newer gb10.cluster. Update the collection.")
            if mode == "rwc":
                database.execute("BEGIN IMMEDIATE")
                for statement in () if version else _SCHEMA:
                    database.execute(statement)
                first = "INSERT INTO own SELECT ? WHERE NOT EXISTS (SELECT * FROM own)"
                database.execute(first, [secrets.token_hex(8)])
            yield database
    except sqlite3.Error as error:
        if mode == "rwc" and type(error) is sqlite3.DatabaseError:
            path.replace(path.with_suffix(".damaged"))
        raise NodeError(f"{path} cannot be {'written' if mode == 'rwc' else 'read'}: {error}.") from None


def _has_data(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def is_sound(path: Path) -> bool:
    """Tell whether a file has data that can be read. A damaged one is set aside."""
    try:
        return _has_data(path) and rows(path, "9") == []
    except NodeError:
        with contextlib.suppress(NodeError):
            merge(path, ())
        return _has_data(path)


def _source(database: sqlite3.Connection) -> str:
    return str(database.execute("SELECT source FROM own").fetchone()[0])


def _prune(database: sqlite3.Connection) -> None:
    oldest = day_of(time.time() - KEPT_DAYS * 86400)
    database.execute("DELETE FROM totals WHERE day < ?", [oldest])
    database.execute("DELETE FROM usage WHERE day < ?", [oldest])
    excess = "SELECT rowid FROM usage ORDER BY day LIMIT max((SELECT count(*) FROM usage) - ?, 0)"
    database.execute(f"DELETE FROM usage WHERE rowid IN ({excess})", [MOST_ROWS])


def add(path: Path, sums: Mapping[Group, Sequence[int]]) -> None:
    """Add a router's requests and its three kinds of tokens to its own file."""
    with _opened(path, "rwc") as database:
        source = _source(database)
        for (day, key, model, status, is_use), counts in sums.items():
            database.execute(
                f"INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET day = ?, {_ADD}",
                [key, model, status, *counts, day, day],
            )
            if is_use:
                database.execute(_INSERT + _ADD, [source, day, key, model, *counts])
        _prune(database)


def merge(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Bring a copy up to these rows."""
    with _opened(path, "rwc") as database:
        database.executemany(f"{_INSERT}{_LARGER} WHERE {_IS_LARGER}", rows)
        _prune(database)


def changes(path: Path, after: Cursor | None) -> tuple[list[Row], Cursor | None]:
    """Return some of the rows that have changed since a cursor, and the cursor from which to go on."""
    if not _has_data(path):
        return [], None
    with _opened(path, "ro") as database:
        source = _source(database)
        version = after[1] if after and after[0] == source else 0
        query = "SELECT * FROM usage WHERE version > ? ORDER BY version LIMIT ?"
        found = database.execute(query, [version, PAGE]).fetchall()
    return [Row(*each[:-1]) for each in found], (source, found[-1][-1] if found else version)


def rows(path: Path, since: str = "") -> list[Row]:
    if not _has_data(path):
        return []
    with _opened(path, "ro") as database:
        return [Row(*each[:-1]) for each in database.execute("SELECT * FROM usage WHERE day >= ?", [since])]


def latest(copies: Iterable[Sequence[object]]) -> list[Row]:
    """Return the latest version of each row."""
    ordered = sorted((Row._make(each) for each in copies), key=lambda row: row[4:])
    return sorted({row[:4]: row for row in ordered}.values())


def totals(path: Path) -> list[tuple[str, str, int, int, int, int, int]]:
    """Return all that a router has ever counted: key, model, status, requests, and the three kinds of tokens."""
    if not _has_data(path):
        return []
    with _opened(path, "ro") as database:
        return database.execute(f"SELECT key, model, status, {', '.join(COUNTS)} FROM totals").fetchall()
