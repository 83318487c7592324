"""`gb10 doctor`."""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from typing import Any

import click

from .. import options
from ..errors import Failure


@click.command("doctor", epilog="Example: gb10 doctor -i spark-pair --bundle report.tar.gz")
@options.target
@click.option("--bundle", metavar="PATH", help="The bundle's file or folder. The default is the current folder.")
@options.as_json
def command(target: options.Target, bundle: str | None, as_json: bool) -> None:
    """Name the cause of the present trouble, and write a bundle for a bug report. Exits with 1 unless all is well."""
    from .. import inventory, runner

    if bundle:
        target = replace(target, extra_vars=(*target.extra_vars, json.dumps({"spark_doctor_bundle": bundle})))
    inventory.load_reachable(target)
    report: dict[str, Any] = {}

    def collect(event: runner.Event) -> None:
        if event["event"] == "runner_on_ok" and "bundle" in event["event_data"]["res"].get("report", {}):
            report.update(event["event_data"]["res"]["report"])

    try:
        runner.play("doctor", target, collect)
    except Failure:
        if not report:
            raise
    text = report.pop("text")
    click.echo(json.dumps(report, indent=2) if as_json else text)
    sys.exit(0 if report["ok"] else 1)
