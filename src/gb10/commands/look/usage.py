"""`gb10 usage`."""

import json
import sys
from datetime import UTC, datetime

import click

from ... import moments, options
from ...errors import BadInput


@click.command("usage", epilog="Example: gb10 usage -i spark-team --since 7d --by day --by key --csv")
@options.target
@options.for_models
@click.option("--since", default="30d", metavar="WHEN", help="A span such as 7d, or a day. The default is 30d.")
@click.option("--key", "keys", multiple=True, metavar="NAME", help="Only this key; may be repeated.")
@click.option(
    "--by",
    multiple=True,
    type=click.Choice(["day", "key", "model"]),
    help="A line for each of these; may be repeated. The default is key and model.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@options.as_json
def command(
    target: options.Target, since: str, keys: tuple[str, ...], by: tuple[str, ...], as_csv: bool, as_json: bool
) -> None:
    """Show who has used how many requests and tokens, in whole days of UTC. Exits with 3 if a node was away."""
    from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway.usage import Row, day_of
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import usage_report

    from ... import inventory, node_calls, runner

    if as_csv and as_json:
        raise BadInput("Give either --csv or --json.")
    first_day = day_of(moments.parse("--since", since, datetime.now(UTC)))
    settings, groups = inventory.load_for_connecting(target), list(dict.fromkeys(by or ("key", "model")))
    nodes, silent = node_calls.call(target, "usage.read", {name: {"since": first_day} for name in settings.names})
    if not nodes:
        raise node_calls.failure("No node answers, so there are no counts.", silent)
    rows = (Row(*each) for node in nodes.values() for each in node["usage"])
    entries = usage_report.summed(
        (row for row in rows if settings.is_about(row.model) and (row.key in keys or not keys)), groups
    )
    warnings = [f"{name}: {fault}" for name, node in nodes.items() for fault in node["usage_faults"]]
    warnings += [f"{name} did not answer, so its last counts may be missing: {why}" for name, why in silent.items()]
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    if as_json:
        report = {"since": first_day, "usage": entries, "total": usage_report.total(entries), "away": list(silent)}
        click.echo(json.dumps(report, indent=2))
    elif as_csv:
        click.echo(usage_report.as_csv(entries, groups), nl=False)
    else:
        text = usage_report.table(entries, groups) if entries else "No request was counted."
        click.echo(runner.printable(f"Since {first_day}, 00:00 UTC; in tokens, except for the requests.\n\n{text}"))
    sys.exit(3 if silent else 0)
