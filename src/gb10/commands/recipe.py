"""`gb10 recipe`."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..errors import BadInput

if TYPE_CHECKING:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.recipe import Recipe


def _report(recipe: Recipe) -> dict[str, Any]:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.recipe import needs

    serving, draft = needs.draft(recipe.vllm_args, recipe.model)
    notes = [*recipe.notes, *needs.unmet(serving, bool(recipe.mods or recipe.hooks))]
    notes += [f"It has no default for {{{missing}}} in --{name}." for name, missing in recipe.unfilled.items()]
    if recipe.container and not recipe.image:
        notes.append(f"Its author builds the image {recipe.container} on the spot, so a container needs spark_image.")
    return {
        "format": recipe.version,
        "model": recipe.model,
        "revision": recipe.revision,
        "draft_model": draft,
        "argv": recipe.argv,
        "replaced": [f"--{name}" for name in recipe.replaced],
        "env": recipe.env,
        "image": recipe.image,
        "container": recipe.container or None,
        "min_nodes": recipe.min_nodes,
        "max_nodes": recipe.max_nodes,
        "mods": recipe.mods,
        "hooks": [{"kind": hook.kind, "command": hook.text, "runs": hook.runs} for hook in recipe.hooks],
        "notes": notes,
    }


def _lines(recipe: Recipe, report: dict[str, Any]) -> Iterator[str]:
    least, most = recipe.min_nodes, recipe.max_nodes
    yield f"Model: {recipe.model}" + (f" at {recipe.revision}" if recipe.revision else "")
    if report["draft_model"]:
        yield f"Draft model: {report['draft_model']}"
    yield f"Image: {recipe.image or recipe.container or 'none'}"
    yield f"Nodes: {least}" + ("" if most == least else f" to {most}" if most else " or more")
    hooks = [(hook.runs, f"{hook.kind}: {hook.text}") for hook in recipe.hooks]
    sections = {
        "Arguments": [shlex.join(option.words) for option in recipe.options.values()],
        "Replaced by the plan": [" ".join(report["replaced"])] if recipe.replaced else [],
        "Environment": [f"{name}={shlex.quote(value)}" for name, value in recipe.env.items()],
        "Mods and hooks, run as root in the container and only with spark_recipe_consent": [
            *(text for runs, text in hooks if runs),
            *recipe.mods,
        ],
        "Hooks that are never run": [text for runs, text in hooks if not runs],
        "Notes": report["notes"],
    }
    for title, entries in sections.items():
        if entries:
            yield f"\n{title}:"
            yield from ("  " + entry.replace("\n", "\n    ") for entry in entries)


def _visible(text: str) -> str:
    """A control character could hide part of a hook from the one who decides on it."""
    return re.sub(r"[^\n\t -~]", lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], text)


@click.command("recipe", epilog="Example: gb10 recipe recipes/my-model.yaml --set max_model_len=32768")
@click.argument("file")
@click.option("--set", "given", metavar="NAME=VALUE", multiple=True, help="A value over one of the recipe's defaults.")
@options.as_json
def command(file: str, given: tuple[str, ...], as_json: bool) -> None:
    """Show what a community recipe would serve, and the scripts that it would run. Nothing is run or changed."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.findings import Refusal
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.recipe import read

    for entry in given:
        if "=" not in entry:
            raise BadInput(f"--set takes NAME=VALUE, and got {entry!r}.")
    try:
        recipe = read(Path(file), dict(entry.split("=", 1) for entry in given))
        report = _report(recipe)
    except Refusal as error:
        raise BadInput(_visible(str(error))) from None
    except ValueError as error:
        raise BadInput(_visible(f"The recipe {file} cannot be used. {error}")) from None
    click.echo(json.dumps(report, indent=2) if as_json else _visible("\n".join(_lines(recipe, report))))
