"""Report whether a model fits on a number of Sparks, by planning it for Sparks with nothing installed."""

import json
from collections.abc import Iterator, Sequence

from ....module_utils._node.base.store import human
from ....module_utils._node.schema.hardware import MEMORY
from ....module_utils._node.schema.json_values import Json
from ..config import lock_files, memory_budget
from ..config.settings import Settings
from ..plan import offline_facts, plan, service_plan, split
from ..plan.model_shape import ModelShape

_ABOUT_THE_MODEL = ("parallel", "split", "model_fit", "model")


def judge(settings: Settings, config: Json, weight_bytes: int) -> Json:
    """Plan the model on the settings' nodes, and return whether and how it fits."""
    facts, (model,) = offline_facts.facts(settings), settings.models
    described: Json = {
        "id": "unknown",
        "name": model.model,
        "commit": None,
        "files": {},
        "weight_bytes": weight_bytes,
    }
    facts[settings.head.name]["sources"]["model"] = described | {"config": json.dumps(config)}
    made = plan.make(settings, facts, lock_files.read_locks(settings))
    found = [each for each in made.findings if each.check in _ABOUT_THE_MODEL]
    refusals = [str(settings.waived(each)) for each in found if each.status == "fail"]
    chosen, options = made.first.split, service_plan.options(model)
    is_split = not any(each.check in ("parallel", "split") for each in found)
    return {
        "nodes": len(settings.nodes),
        "fits": not refusals,
        "tensor": chosen.tensor if is_split else None,
        "pipeline": chosen.pipeline if is_split else None,
        "replicas": len(made.first.replicas),
        "reason": chosen.reason if is_split else None,
        "weights_on_a_node": round(split.weights_on_a_node(config, weight_bytes, model.replica_size, options))
        if is_split
        else None,
        "budget_on_a_node": round(memory_budget.fraction(options) * MEMORY),
        "longest_context": None if refusals else split.longest_context(config, weight_bytes, MEMORY, options, chosen),
        "refusals": refusals,
        "warnings": [str(each) for each in found if each.status == "warn" and is_split],
    }


def joined(model: str, config: Json, weight_bytes: int, verdicts: Sequence[Json], notes: Sequence[str]) -> Json:
    """Combine the verdicts into a report. Its top level is that for the fewest nodes that fit, or else for the most."""
    top = next((each for each in verdicts if each["fits"]), verdicts[-1])
    if unknown := ModelShape(config).unknown_attention():
        notes = [
            *notes,
            f"The size of its KV cache is not estimated, since its configuration has {', '.join(unknown)}.",
        ]
    whole = {"model": model, "weight_bytes": weight_bytes, "notes": list(notes), "by_nodes": list(verdicts)}
    return top | whole


def lines(report: Json) -> Iterator[str]:
    yield f"{report['model']}: {human(report['weight_bytes'])} of weights, on Sparks with {human(MEMORY)} each"
    for each in report["by_nodes"]:
        verdict = "does not fit" if not each["fits"] else "fits, with a warning" if each["warnings"] else "fits"
        copies = f", as {each['replicas']} copies" * (each["replicas"] > 1)
        yield f"\n{each['nodes']} node{'s' * (each['nodes'] > 1)}: {verdict}{copies}"
        if each["fits"]:
            yield f"  Split:   {each['reason']}"
            weights, budget = human(each["weights_on_a_node"]), human(each["budget_on_a_node"])
            yield f"  Memory:  {weights} of weights on each, of {budget} allowed"
        if each["longest_context"] is not None:
            yield f"  Context: at most {each['longest_context']:,} tokens"
        yield from (f"  {text}" for text in (*each["refusals"], *each["warnings"]))
    yield "\n" + "\n".join([*report["notes"], "Activations and CUDA graphs take more, so a tight fit may still fail."])
