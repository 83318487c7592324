"""`gb10 start`."""

import click

from ... import options


@click.command("start", epilog="Example: gb10 start -i spark-pair")
@options.target
@options.for_models
@options.changing
def command(target: options.Target, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Start the stopped models, or those named, as they were deployed. Edits of the inventory wait for `gb10 up`."""
    from ... import run_playbook

    run_playbook.maintain("start", target, check, diff, as_json, yes)
