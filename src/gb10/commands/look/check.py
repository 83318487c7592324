"""`gb10 check`."""

import json
import sys
from dataclasses import replace

import click

from ... import options, phases


@click.command("check", epilog="Example: gb10 check -i spark-pair --bandwidth")
@options.target
@options.for_models
@click.option("--files", is_flag=True, help="Hash every file of the release.")
@click.option("--bandwidth", is_flag=True, help="Measure each half of each link.")
@options.limit
@options.as_json
def command(target: options.Target, files: bool, bandwidth: bool, limit: str | None, as_json: bool) -> None:
    """Check kernels, GPUs, drift, the fabric and known host faults. Safe while serving; exits with 1 on a failure."""
    from ... import inventory, runner

    switched = [f"spark_check_{name}=true" for name, on in (("files", files), ("bandwidth", bandwidth)) if on]
    target = replace(target, extra_vars=(*target.extra_vars, *switched))
    inventory.load_for_connecting(target, planning=True)
    report = runner.report("check", target, options=[f"--limit={limit}"] * bool(limit))
    text = report.pop("text")
    click.echo(json.dumps(report, indent=2) if as_json else phases.playbooks_to_commands(text))
    sys.exit(0 if report["ok"] else 1)
