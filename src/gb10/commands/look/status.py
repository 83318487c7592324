"""`gb10 status`."""

from __future__ import annotations

import json
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from ... import options
from ...errors import Failure

if TYPE_CHECKING:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import (
        Settings,
    )

_PAUSE_SECONDS = 5


def _report(target: options.Target, settings: Settings) -> dict[str, Any]:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import settings as limits
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import recall
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import merge_model_reports

    from ... import inventory, runner

    results: dict[str, dict[str, Any]] = {}

    def collect(event: runner.Event) -> None:
        ended = event["event"] in ("runner_on_ok", "runner_on_failed", "runner_on_unreachable")
        if ended and event["event_data"]["res"].keys() & {"found", "silent", "msg"}:
            results[event["event_data"]["host"]] = event["event_data"]["res"]

    try:
        runner.play("_status", target, collect, [f"--forks={limits.MAX_NODES}"])
    except Failure:
        if results.keys() != set(settings.names):
            raise
    found = {name: result["found"] for name, result in results.items() if "found" in result}
    silent = {name: result.get("silent") or result["msg"] for name, result in results.items() if name not in found}
    with inventory.refusals():
        settings = recall.apply(settings, recall.Answers({name: each["recalled"] for name, each in found.items()}))
    return merge_model_reports.status(settings, found, silent)


@click.command("status", epilog="Example: gb10 status -i spark-pair")
@options.target
@options.for_models
@click.option(
    "--watch", is_flag=True, help="Ask again every few seconds, until Ctrl-C. With --json, one line each time."
)
@options.as_json
def command(target: options.Target, watch: bool, as_json: bool) -> None:
    """Show each node and replica, and whether a token comes. Changes nothing; exits with 1 unless all of it serves."""
    from ... import inventory, status_screen

    settings = inventory.load_for_connecting(target)
    while True:
        report = _report(target, settings)
        if as_json:
            click.echo(json.dumps(report, indent=None if watch else 2))
        else:
            if watch:
                click.clear()
                click.echo(f"As of {time.strftime('%X')}\n")
            status_screen.show(report)
        if not watch:
            sys.exit(0 if report["ok"] else 1)
        time.sleep(_PAUSE_SECONDS)
