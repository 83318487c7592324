"""`gb10 rollback`."""

import click

from ... import options


@click.command("rollback", epilog="Example: gb10 rollback -i spark-pair")
@options.target
@options.for_models
@options.changing
def command(target: options.Target, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Return to what served before the last change. Downloads nothing, and does not edit the inventory."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout import leaving

    from ... import inventory, run_playbook

    settings = inventory.load_for_connecting(target)
    with inventory.refusals():
        leaving.model_to_roll_back(settings)
    run_playbook.run("rollback", target, settings.names, check, diff, as_json, yes)
