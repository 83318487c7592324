"""The content that the terminal and HTML reports share, for one or two results. A row has a cell for each result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .result import PASS, SKIPPED, Outcome, Result

NOTHING = "-"


@dataclass(frozen=True)
class Row:
    concurrency: int
    values: list[float | None]
    change: str


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    better: str
    rows: list[Row]


_FIGURES = (
    ("Speed of one request", "tokens/s", "higher", "tokens_per_second", 1),
    ("Speed of all requests", "tokens/s", "higher", "total_tokens_per_second", 1),
    ("First token, median", "ms", "lower", "first_token_seconds", 1000),
    ("First token, slowest", "ms", "lower", "slowest_first_token_seconds", 1000),
)
_FACTS: dict[str, Callable[[Result], object]] = {
    "Label": lambda result: result.label,
    "Model": lambda result: result.server.model,
    "Weights": lambda result: result.server.weights,
    "URL": lambda result: result.server.url,
    "Release": lambda result: result.server.release,
    "vLLM": lambda result: result.server.vllm,
    "Nodes": lambda result: ", ".join(result.server.nodes),
    "Arguments": lambda result: " ".join(result.server.arguments),
    "Context": lambda result: result.server.max_model_len and f"{result.server.max_model_len:,} tokens",
    "Timed": lambda result: result.speed and f"{result.settings.rounds} x {result.settings.tokens} tokens per client",
    "Started": lambda result: result.started,
    "gb10": lambda result: result.gb10,
}


def number(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.1f}"


def facts(results: Sequence[Result]) -> dict[str, list[str]]:
    rows = {name: [read(result) for result in results] for name, read in _FACTS.items()}
    return {name: [str(cell or NOTHING) for cell in cells] for name, cells in rows.items() if any(cells)}


def _change(values: list[float | None]) -> str:
    if len(values) == 2 and values[0] and values[1] is not None:
        return f"{values[1] / values[0] - 1:+.1%}"
    return NOTHING


def figures(results: Sequence[Result]) -> list[Figure]:
    levels = [{level.concurrency: level for level in result.speed} for result in results]
    found = []
    for title, unit, better, name, scale in _FIGURES:
        rows = []
        for concurrency in sorted({concurrency for own in levels for concurrency in own}):
            measured = [getattr(own.get(concurrency), name, None) for own in levels]
            values = [None if value is None else value * scale for value in measured]
            rows.append(Row(concurrency, values, _change(values)))
        found += [Figure(title, unit, better, rows)] if rows else []
    return found


def outcomes(results: Sequence[Result]) -> dict[str, list[Outcome | None]]:
    named = [{task.name: task for task in result.tasks} for result in results]
    return {name: [own.get(name) for own in named] for result in named for name in result}


def score(result: Result) -> str:
    statuses = [task.status for task in result.tasks]
    skipped = f", {statuses.count(SKIPPED)} skipped" if SKIPPED in statuses else ""
    return f"{statuses.count(PASS)} of {len(statuses)} passed{skipped}" if statuses else "no tasks asked"


def notes(results: Sequence[Result]) -> list[str]:
    found = []
    for letter, result in zip("AB", results, strict=False):
        own = result.notes + [f"{level.concurrency} at once: {level.error}" for level in result.speed if level.error]
        found += [f"{letter}: {note}" if len(results) > 1 else note for note in own]
    if len({result.settings.tokens for result in results if result.speed}) > 1:
        found.append("The timed answers differ in length, so the speeds do not compare exactly.")
    asked = [result for result in results if result.tasks]
    if len({result.suite for result in asked}) > 1:
        found.append("The tasks changed between these two versions of gb10, so the scores do not compare.")
    if len({(result.settings.answer_tokens, result.settings.context_tokens) for result in asked}) > 1:
        found.append("The runs differ in --answer-tokens or --context-tokens, which can change the score.")
    return found
