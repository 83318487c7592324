"""`gb10 models`."""

import json
from typing import Any

import click

from ... import options


def _verdict(preset: Any, nodes: int, version: str | None) -> tuple[bool, str]:
    if nodes < preset.fewest_nodes:
        return False, f"needs {preset.fewest_nodes} nodes"
    if version and not preset.knows(version):
        return False, f"needs vLLM {preset.oldest_vllm}"
    if preset.most_nodes == 1 and nodes > 1:
        return True, f"fits, as {nodes} copies"
    copies, spare = divmod(nodes, preset.fewest_nodes)
    several = f", also as {copies} copies (spark_nodes_per_replica: {preset.fewest_nodes})"
    return True, "fits" + several * (copies > 1 and not spare)


def _entry(preset: Any, nodes: int | None, version: str | None) -> dict[str, Any]:
    fits, why = _verdict(preset, nodes, version) if nodes else (None, None)
    keys = ("name", "model", "size_gb", "fewest_nodes", "oldest_vllm", "image", "args", "follows")
    return {key: getattr(preset, key) for key in keys} | {
        "reported_by_others": preset.reported,
        "fits": fits,
        "why": why,
    }


@click.command("models", epilog="Example: gb10 models -i spark-pair")
@options.optional_target
@click.option("--nodes", type=click.IntRange(1), help="Judge for so many Sparks, in place of an inventory.")
@options.as_json
def command(target: options.Target, nodes: int | None, as_json: bool) -> None:
    """List the presets that spark_model can name, and say which fit a cluster of 128 GB Sparks. Contacts no node."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import presets

    from ... import inventory

    version = None
    if target.inventory:
        settings = inventory.load(target).defaults
        nodes = nodes or len(settings.nodes)
        version = settings.vllm_version if settings.runtime == "venv" and not settings.vllm_source else None
    entries = [_entry(preset, nodes, version) for preset in presets.catalogue().values()]
    if as_json:
        click.echo(json.dumps({"nodes": nodes, "models": entries}, indent=2))
        return
    for entry in entries:
        verdict = click.style(f": {entry['why']}", fg="green" if entry["fits"] else "red") if nodes else ""
        click.echo(click.style(entry["name"], bold=True) + verdict)
        click.echo(f"  {entry['model']}, about {entry['size_gb']} GB")
        click.echo(f"  Fewest nodes: {entry['fewest_nodes']}. Oldest vLLM: {entry['oldest_vllm']}.")
        if entry["image"]:
            click.echo(f"  Image, with spark_runtime: container: {entry['image']}")
        if entry["follows"]:
            click.echo(f"  Its settings follow the recipe {entry['follows']}.")
        click.echo(f"  Other people report {entry['reported_by_others']}.\n" if entry["reported_by_others"] else "")
    click.echo("spark_model also takes any Hugging Face id, or a folder on the head.")
