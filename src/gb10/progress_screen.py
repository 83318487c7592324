"""Show a run's progress, live on a terminal or as plain lines. Text from the nodes is never read as markup."""

import time
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from .phases import clock
from .progress import Row

_PHASE_WIDTH = 8
_MARKS = {"done": ("✓", "green"), "failed": ("✗", "red"), "interrupted": ("-", "yellow")}


def _outcome(row: Row) -> str:
    if row.state == "done":
        return "changed" if row.changed else "ok"
    return f"failed: {row.detail}" if row.state == "failed" and row.detail else row.state


class Plain:
    """A view that prints a line, with the elapsed time, when a node reports progress or ends a phase."""

    def __init__(self, console: Console, nodes: Sequence[str]) -> None:
        self._console, self._width, self._began = console, max(map(len, nodes)), time.monotonic()

    def say(self, words: str, style: str = "") -> None:
        self._console.print(Text(words, style), soft_wrap=True)

    def _line(self, row: Row, words: str) -> None:
        line = f"[{clock(time.monotonic() - self._began)}] {row.node:{self._width}} {row.phase}: {words}"
        self._console.print(Text(line), soft_wrap=True)

    def news(self, row: Row) -> None:
        self._line(row, row.detail)

    def closed(self, row: Row) -> None:
        self._line(row, f"{_outcome(row)} ({clock(row.ended - row.began)})")


class VerboseView(Plain):
    def say(self, words: str, style: str = "") -> None:
        """Print nothing, since Ansible's own output already has this text."""


class Terminal(Plain):
    """A live view. Finished phases scroll away, and `table` stays below them with a line for each node."""

    def __init__(self, console: Console, nodes: Sequence[str]) -> None:
        super().__init__(console, nodes)
        self._spinner = Spinner("dots", style="cyan")

    def say(self, words: str, style: str = "") -> None:
        self._console.print(Text(words, style))

    def _cells(self, row: Row, seconds: float) -> str:
        return f"{row.node:{self._width}}  {row.phase:{_PHASE_WIDTH}} {clock(seconds):>6} "

    def news(self, row: Row) -> None:
        """Print nothing, since the next refresh of the table shows the new detail."""

    def closed(self, row: Row) -> None:
        cells = f" {self._cells(row, row.ended - row.began)} "
        self._console.print(Text.assemble(_MARKS[row.state], cells, (_outcome(row), "dim")))

    def table(self, rows: Iterable[Row]) -> Table:
        table, now = Table.grid(padding=(0, 1), expand=True), time.monotonic()
        for ratio in (None, None, 1):
            table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
        for row in sorted(rows, key=lambda row: (len(row.node), row.node)):
            running = row.state == "running"
            detail = _outcome(row) if not running else row.detail if row.busy else "waiting for the next step"
            mark = self._spinner if running else Text(*_MARKS[row.state])
            table.add_row(mark, Text(self._cells(row, now - row.began)), Text(detail))
        table.add_row("", Text(f"{clock(now - self._began)} in all", "dim"))
        return table
