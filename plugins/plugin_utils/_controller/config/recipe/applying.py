"""Fill the settings from `spark_recipe`. The owner's own settings take precedence."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from .....module_utils._node.base import lockfile
from .....module_utils._node.schema.json_values import Json
from .. import lock_files, memory_budget, owner_files, setting_rules
from .. import variables as inventory
from ..findings import Finding, Refusal, bullets
from ..settings import ModelSettings
from . import layout, needs, scripts, variables
from .reading import Recipe, read


def apply(settings: ModelSettings, sources: Iterable[str]) -> ModelSettings:
    if not settings.recipe:
        return settings
    recipe = read(owner_files.locate("spark_recipe", settings.recipe, sources), settings.recipe_defaults)
    checkouts = [owner_files.locate("spark_recipe_mods", each, sources, Path.is_dir) for each in settings.recipe_mods]
    try:
        return _filled(recipe, layout.replicas(recipe, settings), checkouts)
    except ValueError as error:
        raise Refusal(f"The recipe {recipe.path} {str(error).rstrip('.')}.") from None


def files(settings: ModelSettings, sources: Iterable[str]) -> dict[str, bytes]:
    """Return the recipe, then its mods and what its hooks copy, by their paths beside it. `apply` has been called."""
    recipe = read(owner_files.locate("spark_recipe", str(settings.recipe), sources), settings.recipe_defaults)
    copied = [PurePosixPath(hook.copy[0] if hook.copy else "") for hook in recipe.hooks if hook.runs]
    folders = [each if (recipe.path.parent / each).is_dir() else each.parent for each in copied]
    folders += [PurePosixPath("mods", re.sub(r"^(@[^/]*/)?(mods/)?", "", name)) for name in recipe.mods]
    found = {recipe.path.name: recipe.path.read_bytes()}
    for folder, script in zip(folders, settings.scripts, strict=True):
        found |= {str(folder / name): base64.b64decode(text) for name, text in script["files"].items()}
    return found


def _tidy(name: str, value: Any, remedy: str) -> Any:
    """Check a recipe's value by the rule for the variable `name`, and return it as the plan uses it."""
    try:
        return setting_rules.tidy(name, value)
    except ValueError as error:
        raise ValueError(f"has a value that cannot be used. As a variable: {error} {remedy}") from None


def _scripts(recipe: Recipe, settings: ModelSettings, checkouts: list[Path]) -> tuple[Json, ...]:
    listed = bullets([*recipe.mods, *(f"{hook.kind}: {hook.text}" for hook in recipe.hooks if hook.runs)])
    if not listed:
        return ()
    steps = ["spark_runtime: container"] * (settings.runtime != "container")
    steps += ["spark_recipe_consent: true"] * (not settings.recipe_consent)
    if steps:
        raise ValueError(
            f"has mods or hooks, which are someone else's shell scripts and run as root:\n{listed}\nThey run only in "
            f"a container, and only with your consent. Read them, then set {' and '.join(steps)}"
        )
    return scripts.pack(recipe.path, recipe.mods, recipe.hooks, checkouts)


def _image(recipe: Recipe, settings: ModelSettings) -> str | None:
    if settings.image or settings.runtime != "container":
        return settings.image
    if not recipe.container:
        raise ValueError("names no image. Set spark_image")
    if not recipe.image:
        raise ValueError(
            f"uses the image {recipe.container}, which its author builds on the spot and no registry has. Build it as "
            "the recipe's repository says, `docker save` it on the head, and set spark_image to that archive"
        )
    return recipe.image


def _options(recipe: Recipe, settings: ModelSettings, fitted: dict[str, Any], model: str) -> dict[str, Any]:
    """Return the recipe's options that the owner has not replaced. The owner's `x` also replaces `x.key`."""
    owners = set(settings.vllm_args)
    if owners & (budgets := {memory_budget.FRACTION, memory_budget.GIBIBYTES}):
        owners = {*owners, *budgets}
    options = {name: value for name, value in fitted.items() if not owners & {name, name.partition(".")[0]}}
    for name in sorted(options.keys() & recipe.unfilled.keys()):
        raise ValueError(
            f"has no default for {{{recipe.unfilled[name]}}} in --{name}. Set one in spark_recipe_defaults"
        )
    # The model's own id would be looked up on the Hub. Without the option, vLLM takes the model's folder.
    return {name: value for name, value in options.items() if (name, value) != ("tokenizer", model)}


def _packages(settings: ModelSettings, options: dict[str, Any]) -> list[str]:
    """Add the recipe's weight loader to the extra packages, unless the lock has it: an addition needs a new lock."""
    package = needs.loader(options)
    named = {lockfile.name_of(line) for line in settings.extra_packages}
    if not package or package in named or settings.runtime != "venv":
        return settings.extra_packages
    locks = lock_files.read_locks(settings)
    if locks.owners and package not in lockfile.pins(locks.owners):
        raise ValueError(f"loads its model with {package}, which spark_vllm_lock lacks. Add it, or set load-format")
    shipped = [] if settings.vllm_source else locks.shipped.values()
    if locks.owners or (shipped and all(package in lockfile.pins(lock) for lock in shipped)):
        return settings.extra_packages
    return sorted([*settings.extra_packages, package])


def _warnings(recipe: Recipe, settings: ModelSettings, options: dict[str, Any], unset: list[str]) -> Iterator[str]:
    yield from recipe.notes
    yield from needs.unmet(options, bool(settings.scripts))
    if unset:
        yield f"These variables are for its author's machines, so are left out: {', '.join(unset)}. See spark_env."
    is_stock = settings.runtime == "venv" and not (settings.vllm_source or settings.diffs)
    yield from needs.unknown_options(options) if is_stock else ()
    if settings.runtime != "container" and recipe.container:
        yield (
            f"It is for the image {recipe.container}, and here runs in a venv of vLLM {settings.vllm_version}. "
            "If that lacks an option or a kernel, set spark_runtime: container."
        )


def _filled(recipe: Recipe, settings: ModelSettings, checkouts: list[Path]) -> ModelSettings:
    settings = replace(settings, scripts=_scripts(recipe, settings, checkouts))
    model = _tidy("spark_model", recipe.model, "Set model in spark_recipe_defaults")
    fitted, findings = layout.sizes(recipe, settings)
    own = _options(recipe, settings, fitted, model)
    own = _tidy("spark_vllm_args", own, "Set that option in spark_vllm_args")
    options, draft = needs.draft({**own, **settings.vllm_args}, model)
    unset = [name for name in recipe.env if variables.AUTHOR_SPECIFIC.fullmatch(name) and name not in settings.env]
    env = {name: value for name, value in recipe.env.items() if name not in unset}
    pinned = settings.model_revision != inventory.convert("spark_model_revision", None)
    authors = {name: value for name, value in options.items() if name not in settings.vllm_args}
    warnings = _warnings(recipe, settings, authors, unset)
    findings += [Finding("recipe", "warn", f"The recipe {recipe.path.name}: {warning}") for warning in warnings]
    return replace(
        settings,
        model=model,
        model_revision=settings.model_revision if pinned else recipe.revision or settings.model_revision,
        draft_model=settings.draft_model or _tidy("spark_draft_model", draft, "Set spark_draft_model"),
        executor=settings.executor if settings.names_executor else recipe.executor or settings.executor,
        vllm_args=options,
        env={**env, **settings.env},
        image=_image(recipe, settings),
        extra_packages=_packages(settings, options),
        notes=(*settings.notes, *findings),
    )
