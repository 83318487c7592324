"""Read a recipe into a `Recipe`, which does not depend on the cluster."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import serve_args
from ..findings import Refusal
from . import command, document, images, scripts, shell, variables
from .command import Option
from .document import Document
from .template import PLACEHOLDER, PlaceholderFiller, unknown_default

_RUNTIMES = ("", "vllm", "vllm-ray", "vllm-distributed", "eugr-vllm")
_REPLACED = re.compile(
    r"host|port|uds|ssl-.*|distributed-executor-backend|nnodes|node-rank|master-(addr|port)|headless|download-dir"
    r"|data-parallel-(address|backend|rank|start-rank|rpc-port|size-local)|api-key|hf-token|revision"
)
_SECRET_OPTIONS = {"api-key": "spark_api_key", "hf-token": "spark_hf_token"}
_SIZES = {f"{kind}_parallel": f"{kind}-parallel-size" for kind in ("tensor", "pipeline", "data")}
_UNUSED_FIELDS = ("overrides", "containers", "distribution_config", "executor_config", "cluster_config", "volumes")


@dataclass(frozen=True)
class Recipe:
    path: Path
    version: int
    model: str
    revision: str | None
    options: dict[str, Option]  # by long name, without those that the plan replaces
    replaced: list[str]
    overridden: frozenset[str]  # the defaults that the owner set
    unfilled: dict[str, str]  # options that still have a `{name}`, with that name
    env: dict[str, str]
    executor: str | None
    container: str
    image: str | None
    min_nodes: int
    max_nodes: int | None
    mods: list[str]
    hooks: list[scripts.Hook]
    notes: list[str]

    @property
    def argv(self) -> list[str]:
        return [word for option in self.options.values() for word in option.words]

    @property
    def vllm_args(self) -> dict[str, Any]:
        return {name: option.value for name, option in self.options.items()}


def read(path: Path, overrides: Mapping[str, Any]) -> Recipe:
    try:
        return _recipe(path, document.load(path), overrides)
    except ValueError as error:
        raise Refusal(f"The recipe {path} {str(error).rstrip('.')}.") from None


def _version(fields: Document, notes: list[str]) -> int:
    runtime = fields.text("runtime")
    if runtime.lower() not in _RUNTIMES:
        raise ValueError(f"is for the runtime {runtime}, and only vLLM is supported. Use a vLLM recipe for the model")
    given = fields.text("recipe_version") or fields.text("sparkrun_version") or "2"
    if not re.fullmatch(r"[1-9]\d*(\.\d+)*", given, re.ASCII):
        raise ValueError(f"has recipe_version {given}, and the formats 1 and 2 are supported")
    if given not in ("1", "2", "1.0", "2.0"):
        notes.append(f"Its recipe_version {given} is read as format 2, as sparkrun does.")
    return 1 if given in ("1", "1.0") else 2


def _executor(fields: Document, version: int, options: Mapping[str, Option], filler: PlaceholderFiller) -> str | None:
    """Return the executor that the recipe's own tool would take. sparkrun takes Ray only if something asks for it."""
    by_runtime = {"vllm-ray": "ray", "vllm-distributed": "native"}.get(fields.text("runtime").lower())
    option, default = options.get("distributed-executor-backend"), filler.values.get("distributed_executor_backend")
    if asked := option.value if option else default:
        return by_runtime or ("ray" if str(asked).lower() == "ray" else "native")
    return by_runtime or ("native" if version == 2 and fields.text("runtime").lower() != "eugr-vllm" else None)


def _option_for(default: str) -> str | None:
    name = _SIZES.get(default, default.replace("_", "-"))
    return name if name in serve_args.KNOWN and name != "model" else None


def _generated(filler: PlaceholderFiller) -> list[str]:
    """Build a command for a recipe that has none, from the defaults that are options of vLLM."""
    words = ["vllm", "serve"]
    for default, value in filler.values.items():
        if value is not None and (name := _option_for(default)):
            text = filler.value(default)
            for word in serve_args.to_argv({name: value if isinstance(value, list) else text}):
                flag, equals, inline = word.partition("=")
                words += [flag, inline] if equals and flag == f"--{name}" and not inline.startswith("-") else [word]
    return words


def _model(filler: PlaceholderFiller, served: str | None, notes: list[str]) -> str:
    declared = filler.value("model") if filler.values.get("model") else ""
    if not (served or declared) or PLACEHOLDER.fullmatch(served or ""):
        raise ValueError("names no model. Add 'model' to it")
    if served and served != declared and served.startswith(("/", ".")) and re.fullmatch(r"[\w.-]+/[\w.-]+", declared):
        notes.append(f"Its command serves the author's folder {served}, so {declared} is fetched in its place.")
        return declared
    return served or declared


def _check_json(options: Mapping[str, Option], unfilled: Mapping[str, str]) -> None:
    for name, option in options.items():
        if name not in unfilled and str(option.value).startswith("{") and not re.search(r"template$|\.", name):
            try:
                json.loads(option.value)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"gives --{name} invalid JSON ({error}). Check its quotes and braces") from None


def _node_range(fields: Document) -> tuple[int, int | None]:
    mode = fields.text("mode")
    least = max(fields.count("min_nodes") or 1, 2 if fields.flag("cluster_only") else 1)
    most = 1 if fields.flag("solo_only") or mode == "solo" else fields.count("max_nodes")
    if most and most < least:
        raise ValueError(f"asks for at least {least} nodes and at most {most}")
    return least, most


def _left_out(fields: Document, replaced: list[str], dropped: list[str], hooks: list[scripts.Hook]) -> Iterator[str]:
    for name in replaced:
        if name in _SECRET_OPTIONS:
            yield f"Its --{name} is not used, since anyone who has the recipe knows it: {_SECRET_OPTIONS[name]} counts."
    for name in dropped:
        if name not in variables.ADDRESSES:
            yield f"Its variable {name} is not used. If you need it, set {variables.SECRETS.get(name, 'spark_env')}."
    for kind, place in scripts.NOT_RUN.items():
        if any(hook.kind == kind for hook in hooks):
            yield f"Its {kind} hooks are not run: they are meant to run {place}."
    if unused := [name for name in _UNUSED_FIELDS if fields.fields.get(name)]:
        yield f"These parts of it are not used: {', '.join(unused)}."


def _recipe(path: Path, fields: Document, given: Mapping[str, Any]) -> Recipe:
    notes: list[str] = []
    version, template = _version(fields, notes), fields.text("command")
    defaults = {"model": fields.text("model") or None, **fields.mapping("defaults")}
    overrides = {name if name in defaults else name.replace("-", "_"): value for name, value in given.items()}
    filler = PlaceholderFiller({**defaults, **overrides}, nested=version == 2)

    env, dropped = variables.read(fields.mapping("env"), filler, version)
    assigned, words = shell.parse(filler.fill(template), env) if template else ({}, _generated(filler))
    env |= assigned
    dropped += [name for name in (*variables.SECRETS, *variables.ADDRESSES) if env.pop(name, None) is not None]
    served, options = command.parse(words)
    if version == 2 and "served-model-name" not in options and filler.values.get("served_model_name"):
        alias = filler.value("served_model_name")
        options["served-model-name"] = Option(alias, ("--served-model-name", alias))
    hooks = scripts.hooks(fields, filler)

    for name in overrides:
        if name not in filler.used | filler.missing | defaults.keys():
            raise ValueError(unknown_default(name, defaults.keys() | filler.missing))
    if idle := sorted((overrides if template else filler.values).keys() - filler.used - {"model"}):
        notes.append(f"These defaults reach no option, so they change nothing: {', '.join(idle)}.")
    if overrides.get("model"):
        served = None
    model = _model(filler, served, notes)

    revision = options["revision"].value if "revision" in options else fields.text("model_revision")
    executor = _executor(fields, version, options, filler)
    replaced = [name for name in options if _REPLACED.fullmatch(name)]
    options = {name: option for name, option in options.items() if name not in replaced}
    unfilled = {
        name: missing
        for name, option in options.items()
        for missing in PLACEHOLDER.findall(" ".join(option.words))
        if missing in filler.missing
    }
    for name, missing in unfilled.items():
        if version == 1:
            raise ValueError(f"has no default for {{{missing}}} in --{name}. Set one in spark_recipe_defaults")
    _check_json(options, unfilled)

    container = fields.text("container")
    least, most = _node_range(fields)
    return Recipe(
        path=path,
        version=version,
        model=model,
        revision=None if overrides.get("model") else revision or None,
        options=options,
        replaced=replaced,
        overridden=frozenset(overrides),
        unfilled=unfilled,
        env=env,
        executor=executor,
        container=container,
        image=images.public(container, [str(option) for option in fields.entries("build_args")]),
        min_nodes=least,
        max_nodes=most,
        mods=scripts.mods(fields),
        hooks=hooks,
        notes=[*notes, *_left_out(fields, replaced, dropped, hooks)],
    )
