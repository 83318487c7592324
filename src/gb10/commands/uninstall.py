"""`gb10 uninstall`."""

from __future__ import annotations

import click

from .. import options


@click.command("uninstall", epilog="Example: gb10 uninstall -i spark-pair -e spark_keep_models=false")
@options.target
@options.yes
@options.check
@options.diff
@options.as_json
def command(target: options.Target, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Take gb10.cluster off all nodes. Asks first."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import leaving

    from .. import changing, inventory

    settings = inventory.load_reachable(target)
    if not settings.confirm:
        target = changing.confirmed(target, leaving.uninstall_question(settings), yes or check)
    changing.run("uninstall", target, settings.names, check, diff, as_json)
