"""`gb10 stop`."""

import json
import sys

import click

from ... import options


@click.command("stop", epilog="Example: gb10 stop -i spark-pair")
@options.target
@options.for_models
@options.as_json
def command(target: options.Target, as_json: bool) -> None:
    """Stop the models, or those named, and free their memory. They stay stopped across reboots, until `gb10 up`."""
    from ... import inventory, runner

    inventory.load_for_connecting(target)
    report = runner.report("stop", target)
    text = report.pop("text")
    click.echo(json.dumps(report if report["ok"] else {**report, "error": text}, indent=2) if as_json else text)
    sys.exit(0 if report["ok"] else 1)
