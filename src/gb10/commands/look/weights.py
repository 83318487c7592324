"""`gb10 weights`."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import click

from ... import options


def _list_or_prune(target: options.Target, prune: Sequence[str]) -> dict[str, Any]:
    from ... import runner

    found: dict[str, Any] = {}

    def collect(event: runner.Event) -> None:
        result = event["event_data"]["res"] if event["event"] == "runner_on_ok" else {}
        found.update(result.get("report", {}))
        if "other_files" in result:  # pruning reads the files, and may find more that were changed
            found["other_files"][event["event_data"]["host"]] = result["other_files"]

    runner.play("_weights", target.setting(_gb10_prune=list(prune)), collect)
    return found


@click.command("weights", epilog="Example: gb10 weights --prune -i spark-pair")
@options.target
@click.option("--prune", is_flag=True, help="Delete what nothing serves, stages or can roll back to. Asks first.")
@options.yes
@options.as_json
def command(target: options.Target, prune: bool, yes: bool, as_json: bool) -> None:
    """List the models on the nodes' disks, and why each is kept. Exits with 1 if a node or its store is missing."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import weights_text
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.leaving import yes_or_no

    from ... import inventory, run_playbook, runner

    inventory.load_for_connecting(target, planning=True)
    report = _list_or_prune(target, ())
    if prune or not as_json:
        click.echo(runner.printable(weights_text.listing(report, prune)), err=as_json)
    unused = [each for each in report["weights"] if not each["in_use"]]
    if prune and unused and not report["problems"]:
        run_playbook.confirmed(target, yes_or_no(f"This deletes {weights_text.names(unused)}."), yes)
        report = _list_or_prune(target, [each["id"] for each in unused])
        click.echo(runner.printable(weights_text.outcome(report)), err=as_json)
    if as_json:
        click.echo(json.dumps({"ok": not report["problems"], **report}, indent=2))
    sys.exit(1 if report["problems"] else 0)
