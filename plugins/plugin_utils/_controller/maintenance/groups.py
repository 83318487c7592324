"""Group and order the nodes for maintenance. Nodes that share a replica of any model form a group."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from ....module_utils._node.rollout import records
from ....module_utils._node.rollout.batches import connected, tied_to
from ....module_utils._node.rollout.records import Record
from ....module_utils._node.rollout.swap import Turn
from ....module_utils._node.schema.update_records import MAINTENANCE, UpdateStatus
from ..config.findings import Refusal
from ..config.settings import Settings
from ..plan.models import sharing, slot_assignment
from ..plan.models.slot_assignment import AllFacts, Seat
from . import packages

Kind = Literal["update", "reboot", "restart", "start"]


@dataclass(frozen=True)
class Group:
    nodes: list[str]
    turns: list[Turn]  # the models that it serves, the largest first
    reboots: list[str]  # the nodes that always reboot; after an update, so do those whose packages ask for it
    controller: str | None  # the node that this run executes on, if it is in the group


def paused(seat: Seat) -> set[str]:
    """Return the nodes on which a run has stopped the model, and not yet brought it back."""
    return {name for name, node in seat.facts.items() if node["state"].get("attempt") == MAINTENANCE}


def _is_down(seat: Seat, nodes: Collection[str]) -> bool:
    states = [seat.facts[name]["state"] for name in nodes]
    return any({*(state["deployment"] or {}).get("units", ())} - {*state["running"]} for state in states)


def accepted(seat: Seat) -> Record | None:
    """Return the accepted deployment on the nodes whose replicas lack none."""
    torn = tied_to(seat.settings.left_alone, seat.replicas)
    whole = {name: node for name, node in seat.facts.items() if name not in (*torn, *seat.settings.lent)}
    return records.last_accepted(slot_assignment.histories(whole))


def _replicas(kind: Kind, seat: Seat, settings: Settings) -> list[list[str]]:
    """Return the nodes of each replica. Refuse unless the deployment is the accepted one, and could start again."""
    record, attempts = accepted(seat), {node["state"].get("attempt") for node in seat.facts.values()}
    if not record and seat.waits_for:
        return []
    entries = record.entries if record else {}
    # A paused node may have been switched to a rebuilt release, or still wait for one.
    switched = [name for name, entry in entries.items() if not entry["is_present"] and name not in paused(seat)]
    if not record or attempts - {None, MAINTENANCE} or switched:
        raise Refusal(f"{seat.title} is not installed, or its last change is unfinished. Run site.yml first.")
    waiting = [
        name
        for name in paused(seat) & entries.keys()
        if entries[name].get("built_with", {}).get("python") not in (None, seat.facts[name]["host"]["python"])
    ]
    if obstacles := record.obstacles(settings.all_names, excused=waiting if kind == "update" else ()):
        first = "update.yml" if waiting and kind != "update" else "site.yml"
        raise Refusal(f"{seat.title} could not start again: {'; '.join(obstacles)}. Run {first} first.")
    return [each["nodes"] for each in record.documents.values() if each["leads"] and {*each["nodes"]} <= {*entries}]


def _affected_models(kind: Kind, settings: Settings, facts: AllFacts) -> list[Seat]:
    """Return the models to stop and start. A model that its owner stopped stays stopped in an update or a reboot."""
    seats = slot_assignment.seats(settings, facts)
    if kind in ("update", "reboot"):
        if settings.only:
            raise Refusal(f"This {kind} is about whole nodes, so spark_only has no place here. Nothing was changed.")
        return [seat for seat in seats if paused(seat) or any(node["state"]["running"] for node in seat.facts.values())]
    is_possible = attrgetter("may_serve" if kind == "start" else "serves")
    chosen = [seat for seat in seats if seat.wanted and settings.is_about(seat.name)]
    if resting := [seat.name for seat in chosen if settings.only and not is_possible(seat.settings)]:
        raise Refusal(f"{resting[0]} is not among the models that serve. `gb10 use` makes room for it and starts it.")
    return [seat for seat in chosen if seat.settings.serves]


def _has_work(standing: UpdateStatus) -> bool:
    return standing["needs_reboot"] or bool(standing["simulation"] and packages.has_work(standing["simulation"]))


def plan(
    kind: Kind,
    settings: Settings,
    facts: AllFacts,
    standings: Mapping[str, UpdateStatus],
    controller: str | None,
    limit: Collection[str] = (),
) -> list[Group]:
    """Return the groups with work left: first any that a run left stopped, last those with the head or controller.

    A reboot with a `limit` has only the groups of those nodes, and reboots no others.
    """
    if kind == "update" and settings.away:
        raise Refusal(
            f"{', '.join(settings.away)} is away, and would be left with another system. Nothing was updated."
        )
    if missing := [name for name in limit if name in settings.left_alone]:
        raise Refusal(f"{', '.join(missing)} is away or lent, so nothing was rebooted.")
    seats = sorted(_affected_models(kind, settings, facts), key=lambda seat: -sharing.share(seat.settings))
    replicas = [(seat, nodes) for seat in seats for nodes in _replicas(kind, seat, settings)]
    for seat in (seat for seat in seats if settings.only and all(seat is not other for other, _ in replicas)):
        raise Refusal(f"{seat.title} needs {', '.join(seat.waits_for)}, which is away or lent. Nothing was changed.")
    if kind == "start":
        replicas = [(seat, nodes) for seat, nodes in replicas if _is_down(seat, nodes) or paused(seat) & {*nodes}]
    alone = [[name] for name in settings.workers if kind in ("update", "reboot")]
    order = connected([*(nodes for _, nodes in replicas), *alone])
    order = [nodes for nodes in order if not limit or {*nodes} & {*limit}]
    order.sort(key=lambda nodes: (controller in nodes, settings.head.name in nodes))
    stopped = [nodes for nodes in order if any(paused(seat) & {*nodes} for seat in seats)]
    if kind == "update":
        order = [nodes for nodes in order if nodes in stopped or any(_has_work(standings[name]) for name in nodes)]
    elif kind == "reboot" and stopped and any(standings[name]["has_rebooted"] for name in stopped[0]):
        order = order[order.index(stopped[0]) :]  # the interrupted run has already rebooted the earlier groups
    order.sort(key=lambda nodes: nodes not in stopped)
    groups = []
    for nodes in order:
        here = {seat.slot: seat for seat, ranks in replicas if ranks[0] in nodes}.values()
        turns = [Turn("serve", seat.name, seat.slot, seat.title) for seat in here]
        reboots = [name for name in nodes if kind == "reboot" and not standings[name]["has_rebooted"]]
        reboots = [name for name in reboots if name in (limit or nodes)]
        groups.append(Group(nodes, turns, reboots, controller if controller in nodes else None))
    return groups
