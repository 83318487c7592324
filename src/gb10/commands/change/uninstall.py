"""`gb10 uninstall`."""

import click

from ... import options


@click.command("uninstall", epilog="Example: gb10 uninstall -i spark-pair -e spark_keep_models=false")
@options.target
@options.changing
def command(target: options.Target, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Take gb10.cluster off all nodes. Asks first."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import leaving

    from ... import inventory, run_playbook

    settings = inventory.load_for_connecting(target)
    if not settings.confirm:
        target = run_playbook.confirmed(target, leaving.uninstall_question(settings), yes or check)
    run_playbook.run("uninstall", target, settings.names, check, diff, as_json, yes)
