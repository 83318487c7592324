"""`gb10 lend`."""

import click

from ... import options


@click.command("lend", epilog="Example: gb10 lend spark3 -i spark-trio")
@options.target
@click.argument("node")
@options.changing
def command(target: options.Target, node: str, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Stop what uses one node, and leave that node alone until `gb10 reclaim`. Says what goes down, and asks first."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.maintenance import lending

    from ... import inventory, run_playbook

    target = target.setting(spark_lend=node)
    settings = inventory.load_for_connecting(target, planning=True)
    with inventory.refusals():
        lending.node_to_lend(settings)
    run_playbook.run("lend", target, settings.names, check, diff, as_json, yes, must_ask=True)
