"""`gb10 plan`."""

from __future__ import annotations

import json
import shlex

import click

from .. import options
from ..errors import BadInput

_ASSUMED = (
    "No node was asked. This assumes bare Sparks with the usual cabling, LAN addresses from 203.0.113.0/24, and a "
    "model that splits by tensor. `gb10 up --check` plans from the real nodes."
)


@click.command("plan", epilog="Example: gb10 plan -i spark-pair")
@options.target
@options.as_json
def command(target: options.Target, as_json: bool) -> None:
    """Show an inventory's cables, addresses, environment and serve arguments. Contacts no node."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import (
        assumed,
        drawing,
        plan,
        plan_text,
        release_plan,
    )
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.findings import Refusal

    from .. import inventory

    settings = inventory.load(target)
    with inventory.refusals():
        made = plan.make(settings, assumed.facts(settings), release_plan.read_locks(settings))
    if failures := [str(finding) for finding in made.findings if settings.waived(finding).status == "fail"]:
        raise BadInput(str(Refusal(*failures)))
    if as_json:
        whole = made.as_json()
        per_node = ("addresses", "interfaces", "control_address", "env", "argv")
        nodes = {name: {key: node[key] for key in per_node} for name, node in whole["nodes"].items()}
        shared = {key: whole[key] for key in ("topology", "links", "head", "release", "split", "replicas", "findings")}
        click.echo(json.dumps({**shared, "assumed": True, "model": settings.model, "nodes": nodes}, indent=2))
        return
    click.echo("\n".join(plan_text.overview(made)))
    if picture := drawing.draw(made.topology, made.links, {name: n.interfaces for name, n in made.nodes.items()}):
        click.secho("\nCables", bold=True)
        click.echo("\n".join(f"  {line}" for line in picture))
    for name, node in made.nodes.items():
        click.secho(f"\n{name}", bold=True)
        click.echo("\n".join(f"  {variable}={shlex.quote(value)}" for variable, value in sorted(node.env.items())))
        if node.argv:
            click.echo(f"  vllm serve MODEL {shlex.join(node.argv)}")
    click.echo("\n" + "\n".join([*(f"Warning: {finding}" for finding in made.findings), _ASSUMED]))
