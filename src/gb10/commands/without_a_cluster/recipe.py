"""`gb10 recipe`."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ... import options
from ...errors import BadInput

if TYPE_CHECKING:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.recipe import Recipe


def _missing_mods(recipe: Recipe, checkouts: tuple[Path, ...]) -> Iterator[str]:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.recipe import mod_folders

    for name in recipe.mods:
        try:
            mod_folders.find(name, recipe.path, checkouts)
        except (ValueError, OSError) as error:
            yield f"It {error}."


def _report(recipe: Recipe, checkouts: tuple[Path, ...]) -> dict[str, Any]:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.recipe import needs

    serving, draft = needs.draft(recipe.vllm_args, recipe.model)
    notes = [*recipe.notes, *needs.unmet(serving, bool(recipe.mods or recipe.hooks))]
    notes += [*needs.unknown_options(serving), *_missing_mods(recipe, checkouts)]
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
        "executor": recipe.executor,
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
    if recipe.executor:
        yield f"Executor: {recipe.executor}"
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


def _escape_controls(text: str) -> str:
    """Escape control characters, which could hide part of a hook from the owner who has to allow it."""
    return re.sub(r"[^\n\t -~]", lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], text)


@click.command("recipe", epilog="Example: gb10 recipe recipes/my-model.yaml --set max_model_len=32768")
@click.argument("file")
@click.option("--set", "given", metavar="NAME=VALUE", multiple=True, help="A value over one of the recipe's defaults.")
@click.option(
    "--mods", multiple=True, type=click.Path(exists=True, file_okay=False, path_type=Path), help="As spark_recipe_mods."
)
@options.as_json
def command(file: str, given: tuple[str, ...], mods: tuple[Path, ...], as_json: bool) -> None:
    """Show what a community recipe would serve, and the scripts that it would run. Nothing is run or changed."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.recipe import read

    for entry in given:
        if "=" not in entry:
            raise BadInput(f"--set takes NAME=VALUE, and got {entry!r}.")
    try:
        recipe = read(Path(file), dict(entry.split("=", 1) for entry in given))
        report = _report(recipe, mods)
    except Refusal as error:
        raise BadInput(_escape_controls(str(error))) from None
    except ValueError as error:
        raise BadInput(_escape_controls(f"The recipe {file} cannot be used. {error}")) from None
    click.echo(json.dumps(report, indent=2) if as_json else _escape_controls("\n".join(_lines(recipe, report))))
