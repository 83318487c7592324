"""`gb10 up`."""

import click

from ... import options


@click.command("up", epilog="Example: gb10 up -i spark-pair -K")
@options.target
@options.for_models
@options.changing
def command(target: options.Target, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Make the Sparks serve what the inventory says. Run it again after any edit, failure or Ctrl-C."""
    from ... import inventory, run_playbook

    settings = inventory.load_for_connecting(target, planning=True)
    run_playbook.run("site", target, settings.names, check, diff, as_json, yes)
