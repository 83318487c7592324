"""Lend a node: say what that takes down, and stop the replicas that use it. Pure."""

from collections.abc import Sequence

from ....module_utils._node.rollout import change
from ....module_utils._node.rollout.legs import Procedure
from ....module_utils._node.schema.decisions import LENT
from ....module_utils._node.schema.json_values import Json
from ..config.findings import Refusal, bullets
from ..config.settings import Settings
from ..plan.models import slot_assignment
from ..plan.models.slot_assignment import AllFacts, Seat
from ..plan.network import addressing, configured_fabric
from ..rollout import report
from ..rollout.context import Context, Remark
from ..rollout.leaving import Question, yes_or_no


def node_to_lend(settings: Settings) -> str:
    if settings.workers == [settings.lend]:
        raise Refusal(
            f"{settings.lend} is the last node that can serve, so nothing was changed. `gb10 stop` frees its memory."
        )
    return str(settings.lend)


def _running(seat: Seat, nodes: Sequence[str]) -> bool:
    return all(name in seat.facts and seat.facts[name]["state"]["running"] for name in nodes)


def _consequence(settings: Settings, node: str, seats: Sequence[Seat]) -> str:
    using = [seat for seat in seats if seat.facts[node]["state"]["running"]]
    others = [seat for seat in using if any(node not in each and _running(seat, each) for each in seat.replicas)]
    down, fewer = (", ".join(seat.title for seat in using if (seat in others) == each) for each in (False, True))
    sentences = [f"This lends {node}.", f"That takes down {down}." if down else "That takes down no model."]
    sentences += [f"Other replicas of {fewer} serve on."] * bool(fewer)
    return " ".join(sentences + ["The gateway stays on it, so leave it switched on."] * (settings.gateways == [node]))


def plan(settings: Settings, facts: AllFacts) -> tuple[Question, Json]:
    """Return the question, and the `node`, the `slots` to stop, and the `decided` values."""
    node = node_to_lend(settings)
    seats = [seat for seat in slot_assignment.seats(settings, facts) if seat.facts[node]["state"]["deployment"]]
    if not any(each["setup"]["program"] for each in facts.values()):
        raise Refusal("No cluster is installed on these nodes, so there is nothing to lend. Run site.yml first.")
    for seat in (seat for seat in seats if any(each["state"].get("attempt") for each in seat.facts.values())):
        raise Refusal(f"The last change of {seat.title} is unfinished, so nothing was changed. Run site.yml first.")
    halves = {name: configured_fabric.halves(each["network"]) for name, each in facts.items()}
    is_switched = len({peer for peer in facts if addressing.between(halves, node, peer)}) > 1 and len(halves[node]) < 3
    cabled = {peer: [mine.interface for mine, _ in addressing.between(halves, peer, node)] for peer in facts}
    decided = {LENT + node: {} if is_switched else {peer: names for peer, names in cabled.items() if names}}
    question = yes_or_no(_consequence(settings, node, seats), needs_answer=False)
    return question, {"node": node, "slots": [seat.slot for seat in seats], "decided": decided}


def stop_replicas(run: Context, node: str, slots: Sequence[str]) -> Procedure[Json]:
    for slot in slots:
        stop = yield from change.stop(run.scope(slot), needs_all_nodes=True, on=[node])
        if errors := stop.errors():
            raise Refusal(f"{node} is not lent yet, because a replica could not be stopped:\n{bullets(errors)}")
        run.messages += map(Remark, report.cut_off(stop.legs))
    return {}
