"""`gb10 doctor`."""

import json
import sys

import click

from ... import options, phases


@click.command("doctor", epilog="Example: gb10 doctor -i spark-pair --bundle report.tar.gz")
@options.target
@options.for_models
@click.option("--bundle", metavar="PATH", help="The bundle's file or folder. The default is the current folder.")
@options.as_json
def command(target: options.Target, bundle: str | None, as_json: bool) -> None:
    """Name the cause of the present trouble, and write a bundle for a bug report. Exits with 1 unless all is well."""
    from ... import inventory, runner

    if bundle:
        target = target.setting(spark_doctor_bundle=bundle)
    inventory.load_for_connecting(target)
    report = runner.report("doctor", target, key="bundle")
    text = report.pop("text")
    click.echo(json.dumps(report, indent=2) if as_json else phases.playbooks_to_commands(text))
    sys.exit(0 if report["ok"] else 1)
