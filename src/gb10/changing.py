"""Run a playbook that changes the cluster: show its progress, and say how it has ended."""

from __future__ import annotations

import contextlib
import json
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import click
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.leaving import Question
from rich.console import Console
from rich.live import Live

from . import failures, runner, wording
from .errors import BadInput, Failure, Interrupted
from .options import Target
from .progress import Progress, Trouble
from .progress_screen import BesideAnsible, Plain, Terminal

_REPORTED = ("before", "wanted", "after", "staged_only", "returned", "downtime_seconds")


def confirmed(target: Target, question: Question, given: bool) -> Target:
    """Ask here, since the playbook's own prompt would not be seen."""
    if not given:
        if not sys.stdin.isatty():
            raise BadInput(f"{question.consequence} There is no terminal to ask on: add --yes to go ahead.")
        typed = click.prompt(f"{question.consequence}\nType {question.expected} to go ahead", err=True).strip()
        if not question.accepts(typed):
            raise Failure(f"The confirmation is '{typed}', so nothing was changed.")
    return target.setting(spark_confirm=question.expected)


@contextlib.contextmanager
def _shown(target: Target, nodes: Sequence[str], as_json: bool) -> Iterator[Progress]:
    console = Console(stderr=as_json)
    if not console.is_interactive or target.verbose:
        yield Progress((BesideAnsible if target.verbose else Plain)(console, nodes))
        return
    screen = Terminal(console, nodes)
    progress = Progress(screen)
    with Live(console=console, transient=True, get_renderable=lambda: screen.table(list(progress.open.values()))):
        yield progress


def after_interrupt(progress: Progress, check: bool) -> str:
    phases = {row.phase for row in progress.rows}
    if check or phases <= {"Check"}:
        return "Interrupted. Nothing was changed."
    if phases & {"Stop", "Clean"}:
        state = "Some nodes may be stopped or half cleaned."
    elif phases & {"Switch", wording.START, wording.RETURN}:
        state = "A replica may be stopped, or may run without getting requests."
    elif "after_stop" in progress.plan.get("fabric_timing", {}).values():
        state = "The model may be stopped, because its addresses were about to change."
    else:
        state = "What served before still serves. Downloads and builds that have begun go on, on the nodes."
    return f"Interrupted. {state} `gb10 status` shows the state, and the same command finishes the work."


def summary(progress: Progress, nodes: Sequence[str], check: bool) -> dict[str, Any]:
    serves = not (check or progress.troubles or progress.report.get("staged_only")) and progress.report.get("ok")
    phases = [
        (row.node, {"phase": row.phase.lower(), "state": row.state, "seconds": round(row.ended - row.began, 1)})
        for row in progress.rows
    ]
    return {
        "ok": not progress.troubles,
        "check": check,
        "changed": sum(progress.changed.values()),
        "url": progress.plan.get("url") if serves else None,
        "model": progress.plan["model"]["served_as"] if serves and progress.plan else None,
        **{key: progress.report.get(key) for key in _REPORTED},
        "nodes": {
            name: {"changed": progress.changed.get(name, 0), "phases": [each for node, each in phases if node == name]}
            for name in dict.fromkeys([*nodes, *(node for node, _ in phases)])
        },
        "warnings": progress.warnings,
        "errors": [failures.described(trouble) for trouble in progress.troubles],
    }


def _last_line(result: dict[str, Any]) -> str:
    count, took = result["changed"], wording.clock(result["seconds"])
    if result["check"]:
        return f"Checked in {took}. Nothing was changed; a real run would change {'something' if count else 'nothing'}."
    return f"Done in {took}." + ("" if count else " Nothing had to change.")


def run(
    playbook: str, target: Target, nodes: Sequence[str], check: bool, diff: bool, as_json: bool, reminder: str = ""
) -> None:
    runner.answers(target)  # before the live display takes the terminal
    began, status = time.monotonic(), 0
    click.echo(f"Inventory: {', '.join(target.inventory)}", err=as_json)
    with _shown(target, nodes, as_json) as progress:
        try:
            runner.play(playbook, target, progress.take, ["--check"] * check + ["--diff"] * diff)
        except (Failure, Interrupted) as failure:
            status = failure.exit_code
            if not progress.troubles and not isinstance(failure, Interrupted):
                progress.troubles.append(Trouble(None, "ansible-playbook", failure.message))
        else:  # a node that does not answer may be passed over, as when it is being removed
            progress.troubles.clear()
        progress.close("interrupted" if status else "done")
    interrupted = status == Interrupted.exit_code
    result = summary(progress, nodes, check)
    result.update(ok=not status, interrupted=interrupted, seconds=round(time.monotonic() - began, 1))
    paragraphs = list(progress.conclusion)
    if status:
        result["error"] = after_interrupt(progress, check) if interrupted else failures.story(result["errors"])
    else:
        paragraphs += [*filter(None, [reminder]), _last_line(result)]
    for paragraph in paragraphs:
        click.echo(f"\n{paragraph}", err=as_json)
    if status:
        click.echo(f"\n{'' if interrupted else click.style('Error: ', fg='red')}{result['error']}", err=True)
    if as_json:
        click.echo(json.dumps(result, indent=2))
    sys.exit(status)
