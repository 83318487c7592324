"""`gb10 logs`."""

import json
import os
import re
import select
import sys
import tempfile
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ... import moments, options
from ...errors import BadInput

_DEFAULT_LINES, _MAX_LINES = 100, 100_000
_RANK_UNITS = ("ray-head", "ray-worker", "vllm-serve")


def unit_name(given: str) -> str:
    from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.unit_names import SHOWN

    name = given.removesuffix(".service")
    name = f"gb10-{name}" if f"gb10-{name}" in SHOWN else name
    if not re.fullmatch(rf"({'|'.join(_RANK_UNITS)})(-[\w-]+)?|gb10-[\w*.-]+", name):
        raise BadInput(f"--unit is '{given}'. The units are {', '.join(_RANK_UNITS)} and those named gb10-*.")
    return name


class _Printer:
    def __init__(self, nodes: list[str], as_json: bool) -> None:
        self._width, self._as_json, self._broken = max(map(len, nodes)), as_json, False
        self._output = select.poll()
        self._output.register(sys.stdout, 0)

    @property
    def closed(self) -> bool:
        """Tell whether the reader has closed standard output. This works even while there is nothing to print."""
        return self._broken or any(event & (select.POLLERR | select.POLLHUP) for _, event in self._output.poll(0))

    def _format(self, line: Any) -> str:
        when = datetime.fromtimestamp(line.time).astimezone()
        if self._as_json:
            return json.dumps({**line._asdict(), "time": when.isoformat(timespec="microseconds")})
        return f"{when:%F %T}.{when.microsecond // 1000:03} {line.node:{self._width}} {line.unit}: {line.message}"

    def print(self, lines: Iterable[Any]) -> None:
        try:
            sys.stdout.buffer.writelines(self._format(line).encode(errors="replace") + b"\n" for line in lines)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            self._broken = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits


@click.command("logs", epilog="Example: gb10 logs -i spark-pair --since 10m --unit vllm-serve --follow")
@options.target
@options.for_models
@click.option("--since", metavar="WHEN", help="A span such as 10m or 2h, or a time such as 14:30.")
@click.option("--until", metavar="WHEN", help="Nothing later than this.")
@click.option("--key", "keys", multiple=True, metavar="NAME", help="Only this key's requests; may be repeated.")
@click.option(
    "-n", "--lines", type=click.IntRange(0, _MAX_LINES), help=f"The last so many; {_DEFAULT_LINES} without --since."
)
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="Only this node; may be repeated.")
@click.option("-u", "--unit", "units", multiple=True, metavar="NAME", help="Only this unit; may be repeated.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each line.")
def command(
    target: options.Target,
    since: str | None,
    until: str | None,
    keys: tuple[str, ...],
    lines: int | None,
    nodes: tuple[str, ...],
    units: tuple[str, ...],
    follow: bool,
    as_json: bool,
) -> None:
    """Print the logs of all nodes, merged by time and without secrets. Exits with 1 if a node did not answer."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import log_relay
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import log_merge

    from ... import inventory, runner

    count = lines if lines is not None else _MAX_LINES if since else _DEFAULT_LINES
    now = datetime.now()
    start = moments.parse("--since", since, now) if since else None
    end = moments.parse("--until", until, now) if until else None
    if end and (follow or end < (start or 0)):
        raise BadInput("--until cannot go with --follow." if follow else "--until is earlier than --since.")
    request = {"since": start, "until": end, "keys": keys, "units": list(map(unit_name, units)), "lines": count}
    settings = inventory.load_for_connecting(target)
    names, request["models"] = settings.names, settings.only
    if unknown := [name for name in nodes if name not in names]:
        raise BadInput(f"--node is '{unknown[0]}', and the inventory has {', '.join(names)}.")
    chosen = [name for name in names if name in nodes or not nodes]
    merger, printer = log_merge.Merger(chosen, count), _Printer(chosen, as_json)
    with tempfile.TemporaryDirectory(prefix="gb10-logs-", ignore_cleanup_errors=True) as folder:

        def relay(look_ahead: float = 0) -> bool:
            for batch in log_relay.take(Path(folder)):
                if notice := merger.add(batch, time.monotonic()):
                    click.echo(notice, err=True)
            printer.print(merger.due(time.monotonic() + look_ahead))
            return not printer.closed

        def failed(event: runner.Event) -> None:
            data = event.get("event_data", {})
            if event["event"] in ("runner_on_failed", "runner_on_unreachable") and data["host"] in chosen:
                log_relay.put(Path(folder), {"node": data["host"], "silent": data["res"].get("msg", "")})

        log_relay.ask(Path(folder), {**request, "nodes": chosen, "follow": follow})
        extra = [f"--forks={len(names)}", f"--extra-vars={json.dumps({'_gb10_spool': folder})}"]
        finished = runner.run_playbook_while("_logs", target, failed, extra, relay)
        relay(log_merge.HOLD_SECONDS)
    if finished:
        sys.exit(1 if merger.silent else 0)
    sys.exit(0 if follow or printer.closed else 130)
