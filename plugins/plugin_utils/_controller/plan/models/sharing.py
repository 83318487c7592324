"""What follows from models that share nodes and an address: their shares of memory, and the options that say so."""

from collections.abc import Iterator, Mapping

from .....module_utils._node.base.store import human
from .....module_utils._node.schema.facts import Facts
from .....module_utils._node.schema.json_values import Json
from ...config import memory_budget, presets
from ...config.findings import Finding
from ...config.settings import Settings
from .. import service_plan

NAMES, CACHE, SHARE = "served-model-name", "kv-cache-memory-bytes", memory_budget.FRACTION
_MOST = 0.9  # of a node; its system and each engine's own processes live in the rest
# With a fixed cache, vLLM starts only if its whole share is available after its set-up. Owners have 0.83 of a Spark at
# that point, from which the neighbours have taken their shares and their own set-up.
_ROOMY = 0.8
_GIB, _STEP = 2**30, 2**26
_BESIDE_THE_CACHE = 6 * _GIB  # for activations, CUDA graphs and the CUDA context


def share(view: Settings) -> float:
    return memory_budget.fraction(service_plan.options(view))


def _shares(settings: Settings, node: str) -> dict[str, float]:
    return {view.name: share(view) for view in settings.views if view.serves and node in view.members}


def _total(shares: Mapping[str, float]) -> float:
    return round(sum(shares.values()), 4)


def _sum_in_words(shares: Mapping[str, float], memory: int) -> str:
    terms, total = " + ".join(f"{model} {fraction:g}" for model, fraction in shares.items()), _total(shares)
    return f"Its models take {terms} = {total:g} of its memory, which is {human(total * memory)} of {human(memory)}."


def findings(settings: Settings, facts: Mapping[str, Facts], planned: Mapping[str, float]) -> Iterator[Finding]:
    """Add up the shares of the models that serve on each node. `planned` has those that they will run with."""
    for name, node in facts.items():
        asked, memory = _shares(settings, name), node["host"]["memory_total"]
        taken = {model: planned[model] for model in asked}
        if len(asked) > 1 and _total(asked) > _MOST:
            remedy = (
                f"At most {_MOST} can be given out. Lower a model's `memory`, move it, or leave it out of spark_serve."
            )
            yield Finding("shares", "fail", _sum_in_words(asked, memory), remedy, name)
        elif len(taken) > 1 and _total(taken) > _ROOMY:
            remedy = (
                f"Above {_ROOMY}, the model that starts last may find less memory free than its share, and vLLM then "
                "refuses to start. Lower a model's `memory`, or move it."
            )
            yield Finding("shares", "warn", _sum_in_words(taken, memory), remedy, name)


def other_names(view: Settings) -> list[str]:
    """Return the names that the model would have as spark_model."""
    names = service_plan.options(view)[NAMES]
    return list(map(str, names if isinstance(names, list) else [names]))


def _takes_a_bound(view: Settings) -> bool:
    is_old = view.runtime == "venv" and not view.vllm_source and presets.version_numbers(view.vllm_version) < (0, 11)
    return not is_old and not view.vllm_args.keys() & {CACHE, "num-gpu-blocks-override"}


def derived(settings: Settings, view: Settings, memory: int, weights: float | None) -> Json:
    """Return a named model's own serve options. `weights` is what one node holds of them, if that is known.

    vLLM sizes its KV cache by how much of the node's memory went while it loaded. If a neighbour stopped meanwhile, it
    would take that one's share too, so on a shared node it is told the size.
    """
    if not view.name:
        return {}
    options: Json = {NAMES: list(dict.fromkeys([view.name, *view.aliases, *other_names(view)]))}
    others = (other for other in settings.views if other.serves and other.name != view.name)
    if weights is not None and _takes_a_bound(view) and any({*other.members} & {*view.members} for other in others):
        room = share(view) * (memory // _GIB * _GIB) - weights
        options[CACHE] = max(int(room - min(_BESIDE_THE_CACHE, room / 2)) // _STEP, 1) * _STEP
    return options
