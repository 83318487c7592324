"""Turn spark_models into settings for each model."""

import difflib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ....module_utils._node.gateway.haproxy_config import MAIN_KEY
from ....module_utils._node.schema import slots
from . import setting_rules, spelling, variables
from .findings import Refusal, clipped
from .settings import ModelSettings, Settings

MAX_MODELS = 16
_SHARE = "gpu-memory-utilization"
# An entry's keys, and the `spark_` variable that gives each its default.
VARIABLES = {
    **{key: key for key in ("model", "recipe", "nodes_per_replica", "env", "executor", "vllm_version", "image")},
    **{key: key for key in ("draft_model", "known_answer", "recipe_defaults", "runtime")},
    **{"revision": "model_revision", "args": "vllm_args", "files": "model_files"},
}
MERGED = ("vllm_args", "env", "model_files", "recipe_defaults")
_KEYS = (*VARIABLES, "nodes", "memory", "aliases", "adapters", "on_request", "idle_minutes")


def _converted(key: str, variable: str, value: Any) -> Any:
    """Check an entry's value by the rules of a variable."""
    try:
        return setting_rules.tidy(variable, variables.convert(variable, value))
    except ValueError as error:
        raise ValueError(str(error).replace(variable, key, 1)) from None


def _names(key: str, value: Any) -> list[str]:
    """Read a list of names, or a single one."""
    try:
        return list(dict.fromkeys(spelling.as_names(value)))
    except ValueError as error:
        raise ValueError(f"{key} {error}.") from None


def _public_name(key: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.:/@+-]{0,127}\*?|\*", name, re.ASCII):
        how = "Use letters, digits and . : / @ + - _ in a name, and * only at its end."
        raise ValueError(f"{key} has '{clipped(name, 80)}'. {how}")
    return name


def _nodes(settings: Settings, given: Any) -> tuple[str, ...]:
    names = _names("nodes", given)
    for name in names:
        if name == settings.remove:
            raise ValueError(f"nodes has {name}, which is to leave. Take it out of that list first.")
        if name not in settings.names:
            raise ValueError(f"nodes has '{name}', and the inventory has {', '.join(settings.names)}.")
    if given is not None and not names:
        raise ValueError("nodes is empty. Leave it out to use all nodes.")
    return tuple(names)


def _adapters(given: Any) -> dict[str, str]:
    if not isinstance(given or {}, dict):
        raise ValueError("adapters must be a mapping of `name: Hub id or folder`.")
    try:
        places = spelling.by_name(given or {})
    except ValueError as error:
        raise ValueError(f"adapters {error}.") from None
    for name, place in places.items():
        if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) or not place:
            raise ValueError(f"adapters must give a Hub id or a folder to a plain name, and has '{name}'.")
    return {name: _converted(f"the adapter {name}", "spark_model", place) for name, place in places.items()}


def is_on_request(given: Any) -> bool:
    return given not in (None, "") and bool(_converted("on_request", "spark_monitoring", given))  # any boolean will do


def _loading(settings: Settings, entry: Mapping[str, Any]) -> tuple[bool, float | None]:
    """Return an entry's on_request and idle_minutes."""
    on_request, idle = is_on_request(entry.get("on_request")), entry.get("idle_minutes")
    if on_request and not settings.watchdog:
        raise ValueError("on_request needs spark_watchdog, since the watchdog loads the model.")
    if idle in (None, ""):
        return on_request, None
    if not re.fullmatch(r"(?=.*[1-9])((0|[1-9]\d{0,5})?(\.\d+)?)", str(idle).strip(), re.ASCII):
        raise ValueError(f"idle_minutes is {clipped(str(idle), 40)}, and must be a number above 0.")
    if not on_request:
        raise ValueError("idle_minutes needs on_request: true, or nothing would start the model again.")
    return True, float(str(idle))


def _own_values(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of `ModelSettings` that an entry sets."""
    if unknown := [str(key) for key in entry if key not in _KEYS]:
        close = difflib.get_close_matches(unknown[0].removeprefix("spark_"), _KEYS, 1, 0.5)
        raise ValueError(
            f"It has the key '{unknown[0]}'. "
            + (f"Did you mean {close[0]}?" if close else f"It may have {', '.join(_KEYS)}.")
        )
    given = {key: value for key, value in entry.items() if value not in (None, "")}
    if ("model" in given) == ("recipe" in given):
        raise ValueError("It needs either model or recipe.")
    own = {field: _converted(key, f"spark_{field}", given[key]) for key, field in VARIABLES.items() if key in given}
    if "memory" in given:
        if _SHARE in own.get("vllm_args", {}):
            raise ValueError(f"It has both memory and {_SHARE}, which mean the same. Keep one.")
        if not re.fullmatch(r"0?\.\d*[1-9]\d*", str(given["memory"]), re.ASCII):
            raise ValueError(
                f"memory is {clipped(str(given['memory']), 40)}, and must be a fraction of a node such as 0.1."
            )
        own["vllm_args"] = own.get("vllm_args", {}) | {_SHARE: float(str(given["memory"]))}
    if "image" in own and "vllm_version" in own:
        raise ValueError("It has both image and vllm_version, and an image brings its own vLLM. Keep one.")
    return (
        {"runtime": "container"} | own
        if "image" in own
        else {"runtime": "venv"} | own
        if "vllm_version" in own
        else own
    )


def _model_settings(settings: Settings, name: str, entry: Any) -> ModelSettings:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII):
        raise ValueError("A name has up to 40 letters, digits, dots, dashes and underscores. Put others into aliases.")
    if not isinstance(entry, dict):
        raise ValueError("It must be a mapping, as in {model: Qwen/Qwen3-8B}.")
    defaults = settings.defaults
    own, nodes = _own_values(entry), _nodes(settings, entry.get("nodes"))
    served = _names("served-model-name", own.get("vllm_args", {}).get("served-model-name"))
    aliases = [_public_name("aliases", each) for each in (*_names("aliases", entry.get("aliases")), *served)]
    own |= {field: getattr(defaults, field) | own[field] for field in MERGED if field in own}
    inherited = defaults.nodes_per_replica and min(defaults.nodes_per_replica, len(nodes or settings.nodes))
    own.setdefault("nodes_per_replica", inherited)
    on_request, idle_minutes = _loading(settings, entry)
    return replace(
        defaults,
        **own,
        names_executor=defaults.names_executor or "executor" in own,
        name=name,
        own_nodes=nodes,
        aliases=tuple(alias for alias in dict.fromkeys(aliases) if alias != name),
        adapters=_adapters(entry.get("adapters")),
        serves=not on_request if settings.serve is None else name in settings.serve,
        on_request=on_request,
        idle_minutes=idle_minutes,
    )


def public_names(view: ModelSettings) -> list[str]:
    return [view.name, *view.aliases, *view.adapters]


def clashes(views: list[ModelSettings]) -> Iterator[str]:
    for view in views:
        if twice := [name for name in view.adapters if name in (view.name, *view.aliases)]:
            yield f"spark_models: {view.name} has '{twice[0]}' as a name and as an adapter. Rename one."
    for one, other in itertools.combinations(views, 2):
        if slots.slot_name_for(one.name) == slots.slot_name_for(other.name):
            yield f"spark_models has {one.name} and {other.name}, whose units would have one name. Rename one."
        both = [name for name in public_names(one) if name in public_names(other)]
        if one.is_resident and other.is_resident and both:
            yield (
                f"spark_models: {one.name} and {other.name} would both answer to '{both[0]}'. Take that name from one, "
                "or serve only one of them with spark_serve."
            )


def allowed(settings: Settings, key: str) -> list[str]:
    """Return the models of spark_models that a key may use. An alias stands for each model that has it."""
    named = settings.api_keys[key].models if key != MAIN_KEY else None
    return [view.name for view in settings.models if named is None or {view.name, *view.aliases} & set(named)]


def _unknown_names(settings: Settings, names: list[str], aliases: list[str]) -> Iterator[str]:
    has = f"spark_models has {', '.join(names)}" if names else "there is no spark_models"
    lists = {"spark_serve": (settings.serve or [], names), "spark_only": (settings.only, names)}
    lists["spark_use"] = (settings.use or [], names)
    single = (
        [] if names else [settings.defaults.model, *_names("", settings.defaults.vllm_args.get("served-model-name"))]
    )
    for name, key in settings.api_keys.items():
        lists[f"The key {name} of spark_api_keys"] = ([*(key.models or ())], [*names, *aliases, *single])
    for variable, (given, known) in lists.items():
        yield from (f"{variable} names '{clipped(each, 80)}', and {has}." for each in given if each not in known)


def _unknown_nodes(settings: Settings) -> Iterator[str]:
    for variable, name in (("spark_lend", settings.lend), ("spark_reclaim", settings.reclaim)):
        if name and name not in settings.names:
            yield f"{variable} is '{clipped(name, 80)}', and the inventory has {', '.join(settings.names)}."


def _shared_keys(settings: Settings) -> Iterator[str]:
    given = {"spark_api_key": settings.api_key} | {name: key.value for name, key in settings.api_keys.items()}
    first: dict[str, str] = {}
    for name, value in given.items():
        if value and value != variables.KEPT and first.setdefault(value, name) != name:
            yield f"spark_api_keys gives {name} the same key as {first[value]}. Give each its own."


def divided(settings: Settings) -> Settings:
    """Return the settings with one `ModelSettings` per entry of spark_models. Reports all problems together."""
    entries, views, problems = settings.entries or {}, [], [*_shared_keys(settings), *_unknown_nodes(settings)]
    if settings.entries is not None and not 0 < len(entries) <= MAX_MODELS:
        raise Refusal(f"spark_models has {len(entries)} models, and takes from 1 to {MAX_MODELS}.")
    for name, entry in entries.items():
        try:
            views.append(_model_settings(settings, name, entry))
        except ValueError as error:
            problems.append(f"spark_models: {clipped(name, 80)}: {error}")
    if len(views) == len(entries):
        aliases = [alias for view in views for alias in view.aliases]
        problems += [*_unknown_names(settings, list(entries), aliases)] or clashes(views)
    if problems:
        raise Refusal(*problems)
    return replace(settings, models=tuple(views) or settings.models)
