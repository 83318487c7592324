"""`gb10 update`."""

import click

from ... import options


@click.command("update", epilog="Example: gb10 update -i spark-pair")
@options.target
@click.option("--firmware", is_flag=True, help="Install fwupd's firmware too. That cannot be undone.")
@options.changing
def command(target: options.Target, firmware: bool, yes: bool, check: bool, diff: bool, as_json: bool) -> None:
    """Update DGX OS, one group of nodes at a time, and prove each. Shows the changes and asks first."""
    from ... import run_playbook

    target = target.setting(spark_update_firmware=True) if firmware else target
    run_playbook.maintain("update", target, check, diff, as_json, yes)
