"""`gb10 restart`."""

import click

from ... import options


@click.command("restart", epilog="Example: gb10 restart -i spark-pair")
@options.target
@options.for_models
@options.changing
def command(target: options.Target, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Restart the models, or those named, as they are deployed, one replica at a time. Asks first."""
    from ... import run_playbook

    run_playbook.maintain("restart", target, check, diff, as_json, yes)
