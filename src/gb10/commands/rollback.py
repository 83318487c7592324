"""`gb10 rollback`."""

from __future__ import annotations

import click

from .. import options


@click.command("rollback", epilog="Example: gb10 rollback -i spark-pair")
@options.target
@options.check
@options.diff
@options.as_json
def command(target: options.Target, check: bool, diff: bool, as_json: bool) -> None:
    """Return to what served before the last change. Downloads nothing, and does not edit the inventory."""
    from .. import changing, inventory

    settings = inventory.load_reachable(target)
    changing.run("rollback", target, settings.names, check, diff, as_json)
