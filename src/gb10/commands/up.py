"""`gb10 up`."""

from __future__ import annotations

import click

from .. import options


@click.command("up", epilog="Example: gb10 up -i spark-pair -K")
@options.target
@options.check
@options.diff
@options.as_json
def command(target: options.Target, check: bool, diff: bool, as_json: bool) -> None:
    """Make the Sparks serve what the inventory says. Run it again after any edit, failure or Ctrl-C."""
    from .. import changing, inventory

    settings = inventory.load_reachable(target, planning=True)
    changing.run("site", target, settings.names, check, diff, as_json)
