"""`gb10 endpoint`."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import click

from .. import options
from ..errors import Failure


def describe(target: options.Target) -> dict[str, Any]:
    """The endpoint, the gateway's `certificate` if it has one, and what is `serving` behind it."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import plan

    from .. import inventory, runner

    settings = inventory.load_reachable(target)
    found: dict[str, Any] = {}

    def collect(event: runner.Event) -> None:
        if event["event"] == "runner_on_ok":
            found.update(event["event_data"]["res"])

    quiet = replace(target, verbose=0)  # Ansible's own output would hold the key
    runner.play("_endpoint", quiet, collect, [f"--limit={settings.head.name}"])
    if "api_key" not in found:
        raise Failure(f"{settings.head.name} gave no endpoint.")
    return {
        "url": plan.url(settings, found["network"], found["port"], found["tls"]),
        **{name: found[name] for name in ("api_key", "model", "certificate", "serving")},
    }


def find(target: options.Target) -> dict[str, str]:
    found = describe(target)
    return {name: found[name] for name in ("url", "api_key", "model")}


@click.command("endpoint", epilog="Example: export OPENAI_API_KEY=$(gb10 endpoint -i spark-pair --key)")
@options.target
@click.option("--key", is_flag=True, help="Print the API key alone.")
@options.as_json
def command(target: options.Target, key: bool, as_json: bool) -> None:
    """Show the API's address, its key and the model's name, as the head has them."""
    endpoint = find(target)
    if as_json:
        click.echo(json.dumps(endpoint, indent=2))
    elif key:
        click.echo(endpoint["api_key"])
    else:
        click.echo(f"URL:     {endpoint['url']}\nAPI key: {endpoint['api_key']}\nModel:   {endpoint['model']}")
