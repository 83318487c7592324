"""`gb10 stop`."""

from __future__ import annotations

import json
import sys

import click

from .. import options


@click.command("stop", epilog="Example: gb10 stop -i spark-pair")
@options.target
@options.as_json
def command(target: options.Target, as_json: bool) -> None:
    """Stop the model on all nodes and free its memory. It stays stopped across reboots, until `gb10 up`."""
    from .. import inventory, runner

    inventory.load_reachable(target)
    report = runner.report("stop", target)
    text = report.pop("text")
    click.echo(json.dumps(report if report["ok"] else {**report, "error": text}, indent=2) if as_json else text)
    sys.exit(0 if report["ok"] else 1)
