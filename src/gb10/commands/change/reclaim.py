"""`gb10 reclaim`."""

import click

from ... import options


@click.command("reclaim", epilog="Example: gb10 reclaim spark3 -i spark-trio")
@options.target
@click.argument("node")
@options.changing
def command(target: options.Target, node: str, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Take a lent node back: bring it up to date, and start and prove its models."""
    from ... import inventory, run_playbook

    target = target.setting(spark_reclaim=node)
    settings = inventory.load_for_connecting(target, planning=True)
    run_playbook.run("reclaim", target, settings.names, check, diff, as_json, yes)
