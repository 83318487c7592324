"""`gb10 reboot`."""

import click

from ... import options


@click.command("reboot", epilog="Example: gb10 reboot -i spark-pair")
@options.target
@options.limit
@options.changing
def command(target: options.Target, limit: str | None, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Reboot one group of nodes at a time, and prove each before it gets requests again. Asks first."""
    from ... import run_playbook

    run_playbook.maintain("reboot", target, check, diff, as_json, yes, limit)
