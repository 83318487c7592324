"""Describe a plan as text for the owner."""

from collections.abc import Mapping

from ....module_utils._node.schema.json_values import Json
from ..config.settings import Settings
from ..plan.models.model_plan import ModelPlan
from ..plan.plan import Plan
from . import sample_request

_JOBS = {"nccl": "NCCL", "release": "the release", "model": "the model"}


def _model(model: ModelPlan, with_split: bool) -> list[str]:
    lines = [f"Replicas: {', '.join(' + '.join(group) for group in model.replicas)}"] * (len(model.replicas) > 1)
    return [
        *lines,
        f"Release:  {model.release}",
        f"Model:    {model.model['name']}" + f". {model.split.reason}" * with_split,
    ]


def overview(plan: Plan, with_split: bool = True) -> list[str]:
    """Describe the topology, and each model's release and split. A run that has not read the models has no split."""
    lines = [f"Topology: {plan.topology}, with {plan.head} as the head"]
    lines += [f"  {name}: {', '.join(node.addresses)}" for name, node in plan.nodes.items() if node.addresses]
    for name, model in plan.models.items():
        if name:
            role = f"{model.memory:g} of the memory" if model.wanted else "on disk and gated, not serving"
            role = f"{model.memory:g} of the memory, on request" if model.on_request else role
            lines.append(f"{name}, on {', '.join(model.nodes)}: {role}")
        lines += ["  " * bool(name) + line for line in _model(model, with_split)]
    return lines


def _job(name: str) -> str:
    kind, _, slot = name.partition("-")
    return _JOBS[kind] + f" of {slot}" * bool(slot)


def changes(plan: Plan) -> list[str]:
    lines = []
    for name, node in plan.nodes.items():
        steps = [f"install {', '.join(node.system_packages)}"] if node.system_packages else []
        steps += ["configure the fabric"] if node.fabric_change else []
        steps += [f"keep the weights in {node.store_move['path'] or 'the default place'}"] if node.store_move else []
        steps += [f"stage {', '.join(map(_job, node.jobs))}"] if node.jobs else []
        if steps:
            lines.append(f"To do on {name}: {'; '.join(steps)}")
    return lines + list(filter(None, [_effect_on_clients(plan)]))


def waiting(plan: Plan, settings: Settings) -> list[str]:
    """Say what waits for each node that is away or lent."""
    lines = []
    for name in settings.left_alone:
        models = ", ".join(title for title, nodes in plan.waiting.items() if name in nodes)
        if name in settings.away:
            what = f"any change of {models}, " * bool(models) + "its own settings, and any change of the fabric"
            lines.append(f"{name} is away. What waits for it: {what}. When it is back, site.yml completes that.")
        elif models:
            lines.append(f"{name} is lent. What waits for it: {models}. `gb10 reclaim {name}` completes that.")
    return lines


def _effect_on_models(plan: Plan) -> str:
    turns = [*plan.turns.first, *plan.turns.last]
    serving = [turn.title for turn in turns if turn.do == "serve"]
    effects = {
        "Starts": [
            turn.title
            for turn in turns
            if turn.do == "gate" and turn.title in serving and not plan.models[turn.model].pauses
        ],
        "Restarts": [turn.title for turn in turns if turn.do == "serve" and plan.models[turn.model].pauses],
        "Stops": [turn.title for turn in turns if turn.do == "stop" and turn.title not in serving],
        "Is removed, except for its weights": [turn.title for turn in turns if turn.do == "retire"],
    }
    return "\n".join(f"{effect}: {', '.join(names)}" for effect, names in effects.items() if names)


def _effect_on_clients(plan: Plan) -> str:
    """Say what clients will notice."""
    if "after_stop" in plan.fabric_timing.values():
        pause = "Serving will pause from now until this run ends, because addresses that it uses have to change."
        return pause + " The cluster is down already." * (plan.serves is False)
    if any(turn.title for turn in (*plan.turns.first, *plan.turns.last)):
        return "" if plan.stage_only else _effect_on_models(plan)
    if plan.serves is False:
        return "The cluster is not serving now."
    if not plan.pauses or plan.stage_only:
        return ""
    rolling = len(plan.first.replicas) > 1
    restart = (
        "the replicas restart, one at a time where they can"
        if rolling
        else "it will pause for one restart of all ranks"
    )
    meanwhile = "while that is staged" if plan.stages else "while the change is checked"
    return f"{'Serving' if plan.serves else 'Whatever still runs'} goes on {meanwhile}. Then {restart}."


def endpoint_text(plan: Json, inventory: str, kinds: Mapping[str, str]) -> str:
    """Describe the endpoint, with a request to paste for each model that the run has proved. No key is shown."""
    serving = {name: name or model["model"]["served_as"] for name, model in plan["models"].items() if model["wanted"]}
    unloaded = [name for name, model in plan["models"].items() if model["on_request"] and not model["wanted"]]
    if not serving and not unloaded:
        return "" if plan["waiting"] else "No model serves, since spark_serve is empty."
    verb = "is" if len(serving) == 1 else "are"
    lines = [
        *[f"{', '.join(serving.values())} {verb} serving at {plan['url']}"] * bool(serving),
        *[f"A request to {plan['url']} loads {' or '.join(unloaded)}"] * bool(unloaded),
        "",
        f"  KEY=$(gb10 endpoint {inventory} --key)   # or, on {plan['head']}: sudo cat /etc/gb10/api-key",
    ]
    for name, served_as in serving.items():
        if name in kinds or len(serving) == 1:
            lines += [f"  {line}" for line in sample_request.curl(kinds.get(name, "chat"), plan["url"], served_as)]
    return "\n".join(lines)
