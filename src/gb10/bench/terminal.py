"""Print one or two results as tables. Text from a server or a file is never markup, and loses control characters."""

from collections.abc import Sequence

from ansible_collections.gb10.cluster.plugins.module_utils._node.base.scrub import harmless
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from . import report
from .result import ERROR, FAIL, PASS, Outcome, Result

_COLOURS = {PASS: "green", FAIL: "red", ERROR: "red"}


def _text(text: str, style: str = "") -> Text:
    return Text(" ".join(harmless(text).split()), style)


def _table(*headings: str, numbers: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(headings))
    for index, heading in enumerate(headings):
        table.add_column(heading, overflow="fold", justify="right" if numbers and index else "left")
    return table


def _outcome(task: Outcome | None) -> Text:
    if task is None:
        return Text(report.NOTHING)
    status = _text(task.status, _COLOURS.get(task.status, "yellow"))
    return Text.assemble(status, ": ", _text(task.reason, "dim")) if task.reason else status


def _speed_table(figures: list[report.Figure], two: bool) -> Table:
    if not two:
        table = _table("At once", *(f"{figure.title} ({figure.unit})" for figure in figures), numbers=True)
        for rows in zip(*(figure.rows for figure in figures), strict=True):
            table.add_row(str(rows[0].concurrency), *(report.number(row.values[0]) for row in rows))
        return table
    table = _table("Speed", "At once", "A", "B", "B against A", numbers=True)
    for figure in figures:
        for index, row in enumerate(figure.rows):
            title = "" if index else f"{figure.title} ({figure.unit})"
            table.add_row(title, str(row.concurrency), *map(report.number, row.values), row.change)
    return table


def show(results: Sequence[Result]) -> None:
    two = len(results) > 1
    tables = [_table("", "A", "B") if two else _table("", "")]
    for name, cells in report.facts(results).items():
        tables[0].add_row(name, *map(_text, cells))
    if figures := report.figures(results):
        tables.append(_speed_table(figures, two))
    if outcomes := report.outcomes(results):
        tables.append(_table("Task", "A", "B") if two else _table("Task", "Outcome"))
        for name, tasks in outcomes.items():
            tables[-1].add_row(_text(name), *map(_outcome, tasks))
        tables[-1].add_row("Score", *map(report.score, results), style="bold")
    console = Console(highlight=False)
    for table in tables:
        console.print(table, "")
    for note in report.notes(results):
        console.print(_text(note))
