"""`gb10 remove-node`."""

import click

from ... import options


@click.command("remove-node", epilog="Example: gb10 remove-node spark3 -i spark-trio")
@options.target
@click.argument("node")
@options.changing
def command(target: options.Target, node: str, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Serve without one node, and clean it. Asks first. Delete its line from the inventory afterwards."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import leaving

    from ... import inventory, run_playbook

    target = target.setting(spark_remove=node)
    settings = inventory.load_for_connecting(target, planning=True, removing=True)
    if not settings.confirm:
        target = run_playbook.confirmed(target, leaving.removal_question(settings), yes or check)
    run_playbook.run("remove_node", target, [*settings.names, node], check, diff, as_json, yes)
