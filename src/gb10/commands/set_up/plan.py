"""`gb10 plan`."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from ... import options
from ...errors import BadInput

if TYPE_CHECKING:
    from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.facts import Host
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import (
        ModelSettings,
        Settings,
    )
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan.plan import Plan

_ASSUMED = (
    "No node was asked. This assumes bare Sparks with the usual cabling, LAN addresses from 203.0.113.0/24, and a "
    "model that splits by tensor. RELEASE stands for an id that depends on the nodes' architecture, Python and CUDA. "
    "`gb10 up --check` plans from the real nodes, with what `gb10 use` and `gb10 lend` have decided there."
)


def _vllm_source(settings: ModelSettings) -> str:
    return f"the image {settings.image}" if settings.runtime == "container" else f"vLLM {settings.vllm_version}"


def _as_json(settings: Settings, made: Plan, host: Host) -> dict[str, Any]:
    """Return the plan as JSON. Its top-level and per-node keys describe the first model that serves."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts

    whole, models = made.as_json(), {}
    for name, model in whole["models"].items():
        models[name] = {
            "model": settings.of(name).model,
            "release": model["release"] if offline_facts.can_compute_release_id(settings.of(name)) else None,
            "serves": model["wanted"],
            **{key: model[key] for key in ("memory", "split", "replicas")},
            "nodes": {node: {"env": rank["env"], "argv": rank["argv"]} for node, rank in model["nodes"].items()},
        }
    first = min(models.values(), key=lambda model: not model["serves"])
    nodes = {
        name: {key: node[key] for key in ("addresses", "interfaces", "control_address")}
        | first["nodes"].get(name, {"env": {}, "argv": []})
        for name, node in whole["nodes"].items()
    }
    return {
        **{key: whole[key] for key in ("topology", "links", "head", "findings")},
        **{key: first[key] for key in ("model", "release", "split", "replicas")},
        "release_assumes": {"arch": host["arch"], "python": host["python"], "cuda": host["nvcc"]},
        "assumed": True,
        "nodes": nodes,
        **({"models": models} if settings.entries else {}),
    }


@click.command("plan", epilog="Example: gb10 plan -i spark-pair")
@options.target
@options.as_json
def command(target: options.Target, as_json: bool) -> None:
    """Show an inventory's cables, addresses, environment and serve arguments. Contacts no node."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import lock_files
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import offline_facts, plan
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import (
        drawing,
        plan_text,
        server_name,
    )

    from ... import inventory

    settings = inventory.load(target)
    facts = offline_facts.facts(settings)
    with inventory.refusals():
        made = plan.make(settings, facts, lock_files.read_locks(settings))
    if failures := [str(finding) for finding in made.findings if settings.waived(finding).status == "fail"]:
        raise BadInput(str(Refusal(*failures)))
    made.findings.extend(server_name.ended(server_name.of_inventory(settings)))
    if as_json:
        click.echo(json.dumps(_as_json(settings, made, facts[made.head]["host"]), indent=2))
        return

    def show(lines: Iterable[str]) -> None:
        text = "\n".join(lines)
        for model in made.models.values():
            text = text.replace(model.release, "RELEASE")
        click.echo(text)

    described = {
        name: replace(model, release=f"RELEASE, with {_vllm_source(settings.of(name))}")
        for name, model in made.models.items()
    }
    show(plan_text.overview(replace(made, models=described)))
    if picture := drawing.draw(made.topology, made.links, {name: n.interfaces for name, n in made.nodes.items()}):
        click.secho("\nCables", bold=True)
        click.echo("\n".join(f"  {line}" for line in picture))
    for title, model in made.models.items():
        for name, rank in model.nodes.items():
            click.secho(f"\n{title} on {name}" if title else f"\n{name}", bold=True)
            show(f"  {variable}={shlex.quote(value)}" for variable, value in sorted(rank.env.items()))
            if rank.argv:
                show([f"  vllm serve MODEL {shlex.join(rank.argv)}"])
    click.echo("\n" + "\n".join([*(f"Warning: {finding}" for finding in made.findings), _ASSUMED]))
