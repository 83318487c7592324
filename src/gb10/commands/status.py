"""`gb10 status`."""

from __future__ import annotations

import json
import sys
from typing import Any

import click

from .. import options
from ..errors import Failure


@click.command("status", epilog="Example: gb10 status -i spark-pair")
@options.target
@options.as_json
def command(target: options.Target, as_json: bool) -> None:
    """Show each node and replica, and whether a token comes. Changes nothing; exits with 1 unless all of it serves."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import settings as limits
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import status_report

    from .. import inventory, runner, status_screen

    settings = inventory.load_reachable(target)
    results: dict[str, dict[str, Any]] = {}

    def collect(event: runner.Event) -> None:
        if event["event"] in ("runner_on_ok", "runner_on_failed", "runner_on_unreachable"):
            results[event["event_data"]["host"]] = event["event_data"]["res"]

    try:
        runner.play("_status", target, collect, [f"--forks={limits.MAX_NODES}"])
    except Failure:
        if results.keys() != set(settings.names):
            raise
    found = {name: result["found"] for name, result in results.items() if "found" in result}
    silent = {name: result.get("silent") or result["msg"] for name, result in results.items() if name not in found}
    report = status_report.make(settings, found, silent)
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        status_screen.show(report)
    sys.exit(0 if report["ok"] else 1)
