"""Divide the memory among models that share nodes, and derive their serve options for memory and names."""

from collections.abc import Callable, Iterator, Mapping

from .....module_utils._node.base.store import human
from .....module_utils._node.schema.facts import Facts
from .....module_utils._node.schema.json_values import Json
from ...config import memory_budget, presets
from ...config.findings import Finding
from ...config.settings import ModelSettings, Settings
from .. import service_plan

NAMES, CACHE, SHARE = "served-model-name", "kv-cache-memory-bytes", memory_budget.FRACTION
_MOST = 0.9  # of a node; its system and each engine's own processes live in the rest
# With a fixed cache, vLLM starts only if its whole share is available after its set-up. Owners have 0.83 of a Spark at
# that point, from which the neighbours have taken their shares and their own set-up.
_SAFE_TOTAL = 0.8
_GIB, _STEP = 2**30, 2**26
_ENGINE_OVERHEAD = 6 * _GIB  # for activations, CUDA graphs and the CUDA context


def share(view: ModelSettings) -> float:
    return memory_budget.fraction(service_plan.options(view))


def _shares(settings: Settings, node: str) -> dict[str, float]:
    return {view.name: share(view) for view in settings.models if view.serves and node in view.all_members}


def _total(shares: Mapping[str, float]) -> float:
    return round(sum(shares.values()), 4)


def _sum_in_words(shares: Mapping[str, float], memory: int) -> str:
    terms, total = " + ".join(f"{model} {fraction:g}" for model, fraction in shares.items()), _total(shares)
    return f"Its models take {terms} = {total:g} of its memory, which is {human(total * memory)} of {human(memory)}."


def findings(settings: Settings, facts: Mapping[str, Facts], planned: Mapping[str, float]) -> Iterator[Finding]:
    """Check the sum of the models' memory shares on each node. `planned` has the shares that they will run with."""
    for name, node in facts.items():
        asked, memory = _shares(settings, name), node["host"]["memory_total"]
        taken = {model: planned[model] for model in asked}
        if len(asked) > 1 and _total(asked) > _MOST:
            remedy = (
                f"At most {_MOST} can be given out. Lower a model's `memory`, move it, or leave it out of spark_serve."
            )
            yield Finding("shares", "fail", _sum_in_words(asked, memory), remedy, name)
        elif len(taken) > 1 and _total(taken) > _SAFE_TOTAL:
            remedy = (
                f"Above {_SAFE_TOTAL}, the model that starts last may find less memory free than its share, and vLLM "
                "then refuses to start. Lower a model's `memory`, or move it."
            )
            yield Finding("shares", "warn", _sum_in_words(taken, memory), remedy, name)


def other_names(view: ModelSettings) -> list[str]:
    """Return the names that the model would have as spark_model."""
    names = service_plan.options(view)[NAMES]
    return list(map(str, names if isinstance(names, list) else [names]))


def _accepts_fixed_cache(view: ModelSettings) -> bool:
    is_old = view.runtime == "venv" and not view.vllm_source and presets.version_numbers(view.vllm_version) < (0, 11)
    return not is_old and not view.vllm_args.keys() & {CACHE, "num-gpu-blocks-override"}


def _has_default_share(view: ModelSettings) -> bool:
    return view.has_presets_share or not memory_budget.fraction(view.vllm_args)


def _excess(settings: Settings, view: ModelSettings) -> float:
    """Return the share of memory that a model must give up for its neighbours, on nodes where it is the largest."""
    on_nodes = (_shares(settings, node) for node in view.all_members)
    led = (_total(each) for each in on_nodes if len(each) > 1 and max(each, key=each.__getitem__) == view.name)
    return max([_SAFE_TOTAL, *(total for total in led if total <= _MOST)]) - _SAFE_TOTAL


def derived(
    settings: Settings, view: ModelSettings, memory: int, weights: float | None, suits: Callable[[Json], bool]
) -> Json:
    """Return the serve options derived for a named model. `weights` is its bytes of weights per node, if known.

    vLLM sizes its KV cache by how much of the node's memory was taken while it loaded. If a neighbour stopped then, it
    would take that share too, so on a shared node it gets a fixed size. A share that the owner did not choose is
    lowered to make room for the neighbours, if the model has that to spare and `suits` accepts the options.
    """
    if not view.name:
        return {}
    names: Json = {NAMES: list(dict.fromkeys([view.name, *view.aliases, *other_names(view)]))}
    others = (other for other in settings.models if other.serves and other.name != view.name)
    is_bounded = _accepts_fixed_cache(view) and any({*other.all_members} & {*view.all_members} for other in others)

    def room(fraction: float) -> float:
        return fraction * (memory // _GIB * _GIB) - (weights or 0)

    def cache(fraction: float) -> Json:
        size = room(fraction) - min(_ENGINE_OVERHEAD, room(fraction) / 2)
        return {CACHE: max(int(size) // _STEP, 1) * _STEP} if is_bounded and weights is not None else {}

    if _has_default_share(view) and (excess := _excess(settings, view)):
        lowered = round(share(view) - excess, 4)
        options = names | {SHARE: lowered} | cache(lowered)
        if room(lowered) >= 2 * _ENGINE_OVERHEAD and (weights is None or suits(options)):
            return options
    return names | cache(share(view))


def without_owner_options(view: ModelSettings, earlier: Json) -> Json:
    """Return a running model's derived options, without those that the owner has set since."""
    is_owners = {CACHE: CACHE in view.vllm_args, SHARE: not _has_default_share(view)}
    return {name: value for name, value in earlier.items() if not is_owners.get(name)}


def postponed_changes(view: ModelSettings, kept: Json, wanted: Json) -> Iterator[str]:
    """Yield a message if a change to a running model's derived options is postponed until its next change."""
    now, later = (options.get(SHARE, share(view)) for options in (kept, wanted))
    if CACHE in wanted and CACHE not in kept:
        yield "It was started before it shared a node, and its KV cache gets a fixed size only at its next change."
    elif later < now:
        yield f"To make room for its neighbours, its share falls from {now:g} to {later:g} only at its next change."
