"""`gb10 poweroff`."""

import click

from ... import options


@click.command("poweroff", epilog="Example: gb10 poweroff -i spark-pair")
@options.target
@options.changing
def command(target: options.Target, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Let requests finish and shut all nodes down. Serving returns by itself at power-on. Asks first."""
    from ... import run_playbook

    run_playbook.maintain("poweroff", target, check, diff, as_json, yes)
