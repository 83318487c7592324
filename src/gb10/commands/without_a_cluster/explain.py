"""`gb10 explain`."""

import functools
import json
from collections.abc import Iterator
from typing import Any

import click

from ... import options
from ...errors import BadInput


def _chunks(path: str) -> Iterator[bytes]:
    with click.open_file(path, "rb") as stream:
        yield from iter(functools.partial(stream.read, 2**20), b"")


def _location(found: dict[str, Any]) -> str:
    when = f" at {found['time'].removeprefix('--').replace('T', ' ')}" if found["time"] else ""
    return f"{found['source']}, line {found['line']}{when}"


def lines(report: dict[str, Any]) -> Iterator[str]:
    if report["first_error"] is None:
        yield "No error found. If the server hangs, pass the logs of the other nodes too, or run `gb10 doctor`."
    else:
        label = {"warning": "Warning", "consequence": "Consequence"}.get(report["status"], "First error")
        yield f"{label} ({_location(report)}):\n  {report['first_error']}\n"
        yield f"Cause: {report['cause']}\nFix:   {report['fix']}"
    if earlier := report["earlier"]:
        yield f"\nEarlier, and probably not the cause ({_location(earlier)}):\n  {earlier['first_error']}"
    for other in report["others"]:
        yield f"\nAlso ({_location(other)}):\n  {other['first_error']}\n  {other['cause']}\n  {other['fix']}"


@click.command("explain", epilog="Example: journalctl -u vllm-serve -o short-iso | gb10 explain - worker.log")
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@options.as_json
def command(logs: tuple[str, ...], as_json: bool) -> None:
    """Name the earliest real error in log files, its likely cause and the next step. `-` is standard input."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import explain

    scans = []
    for path in dict.fromkeys(logs):
        try:
            scans.append(explain.scan("standard input" if path == "-" else path, _chunks(path)))
        except IsADirectoryError:
            raise BadInput(f"{path!r} is a folder. Name the log files in it.") from None
        except OSError as error:
            raise BadInput(f"Cannot read {path!r}: {error.strerror}.") from None
        except explain.Unreadable as error:
            raise BadInput(f"Cannot read {path!r}: {error}.") from None
    report = explain.conclude(scans)
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines(report)))
    if report["first_error"] is not None:
        raise click.exceptions.Exit(1)
