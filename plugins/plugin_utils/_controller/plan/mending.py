"""Report damaged files, recover lost histories from peers, and warn if a change could not be undone. Pure."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from ....module_utils._node.diagnostics import damage
from ....module_utils._node.rollout import records
from ....module_utils._node.schema import paths
from ....module_utils._node.schema.facts import Damage, Facts
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.slots import Slot
from ..config.findings import Finding
from ..config.settings import Settings
from .models import slot_assignment
from .models.model_plan import ModelPlan
from .plan import Plan, named
from .transition import deployment_of

_REMEDIES = {
    "spare": "This run restores it from its spare copy.",
    "stand_in": "This run restores it from the node's other files.",
    "rewritten": "site.yml writes it anew.",
    "dropped": "This run deletes it, and it is made again when it is needed.",
    "staged": "It is verified, and fetched again if it differs, by a run that needs its folder. "
    "A model's file with other content is kept, in a folder beside it whose name ends in .changed.",
}


def _damage(node: Facts) -> list[Damage]:
    return node["state"].get("damage", [])


def _lost_history(slot: Slot, node: Facts) -> bool:
    return any(each["path"] == str(slot.own(paths.HISTORY)) and each["mending"] != "spare" for each in _damage(node))


def _runs(node: Facts, record: records.Record) -> bool:
    """Tell whether a node that lost its history has the deployment in its peers' record, and no unfinished change."""
    if node["state"].get("attempt") or not (present := deployment_of(node)):
        return False
    return all(present.get(key) == record.document.get(key) for key in ("release", "model", "cluster"))


def _recoverable(slot: Slot, facts: Mapping[str, Facts]) -> dict[str, Json]:
    """Return the peers' record of the accepted deployment, for each node that has it but lost its history."""
    lost = [name for name, node in facts.items() if _lost_history(slot, node)]
    peers = {name: found for name, found in slot_assignment.histories(facts).items() if name not in lost}
    newest = records.last_accepted(peers)
    if not newest or not all(entry["is_present"] for entry in newest.entries.values()):
        return {}
    return {name: {"id": newest.id, "generation": newest.generation} for name in lost if _runs(facts[name], newest)}


def recalled(settings: Settings, facts: Mapping[str, Facts]) -> dict[str, list[Json]]:
    """Return, for each node, the `slot` and the `record` of each history that its peers can restore."""
    found: dict[str, list[Json]] = {name: [] for name in facts}
    for seat in slot_assignment.seats(settings, facts):
        slot = Slot(seat.slot)
        for name, record in _recoverable(slot, seat.facts).items():
            found[name].append({"slot": seat.slot, "record": record | {"base": None, "speed": None, "prune": False}})
    return found


def _unrepaired_weights(name: str, node: Facts, model: ModelPlan) -> Iterator[str]:
    """Yield the current deployment's damaged weight files, if the plan has other weights and so leaves them."""
    present = document["model"]["path"] if (document := deployment_of(node)) else None
    for each in _damage(node):
        inside = present in {*map(str, PurePosixPath(each["path"]).parents)}
        if inside and each["mending"] == "staged" and present != model.model["path"]:
            yield f"{name}: {each['path']} is damaged"


def _obstacles(slot: Slot, facts: Mapping[str, Facts], plan: Plan, model: ModelPlan) -> list[str]:
    """List why a failed change could not return to the accepted deployment."""
    mended = _recoverable(slot, facts)
    base = records.last_accepted({n: found for n, found in slot_assignment.histories(facts).items() if n not in mended})
    if not base:
        lost = [name for name, node in facts.items() if _lost_history(slot, node)]
        return [f"the history of {', '.join(lost)} is lost" if lost else "no deployment was accepted on all nodes"]
    staged = (model.release, model.model["path"])  # if one of these is missing, the run stages it before anything stops
    found = base.obstacles(
        [*facts, *plan.left_alone], excused=[name for name, each in base.entries.items() if each.get("lacks") in staged]
    )
    found += [text for name, node in facts.items() for text in _unrepaired_weights(name, node, model)]
    return found + ["the fabric's addresses change"] * ("after_stop" in plan.fabric_timing.values())


def _remedy(name: str, found: Damage, seats: list[slot_assignment.Seat]) -> str:
    for seat in seats:
        slot = Slot(seat.slot)
        if found["path"] == str(slot.own(paths.HISTORY)) and _lost_history(slot, seat.facts[name]):
            restored = name in _recoverable(slot, seat.facts)
            source = "This run restores its newest record from the peers" if restored else "It begins anew"
            return f"{source}. The earlier deployments are lost to rollback.yml."
    return _REMEDIES.get(found["mending"]) or damage.remedy(found)


def findings(settings: Settings, facts: Mapping[str, Facts], plan: Plan) -> Iterator[Finding]:
    """Yield findings about damaged files, and about changes that could not be undone if they failed."""
    seats = slot_assignment.seats(settings, facts)
    for name, node in facts.items():
        for found in (each for each in _damage(node) if each["mending"] != "mount"):  # store_plan checks the mount
            blocks = found["mending"] == "lost" and plan.nodes[name].fabric_change
            remedy = _remedy(name, found, seats)
            yield Finding("damage", "fail" if blocks else "warn", damage.describe(found), remedy, name)
    for seat in seats:
        serving = any("vllm-serve" in node["state"]["running"] for node in seat.facts.values())
        if serving and seat.is_planned and not plan.stage_only:
            slot = Slot(seat.slot)
            obstacles = _obstacles(slot, seat.facts, plan, plan.models[seat.name])
            if obstacles:
                why = "; ".join(obstacles)
                message = f"If this run changes the deployment and that fails, there is no way back: {why}."
                yield named(Finding("rollback", "warn", message), seat.name)


def check_findings(name: str, found: list[Damage]) -> Iterator[Finding]:
    for each in found:
        yield Finding("damage", "fail", damage.describe(each), damage.remedy(each), name)
    if not found:
        yield Finding("damage", "ok", "No stored file is damaged.", node=name)
