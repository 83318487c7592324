"""Find what a run would remove or undo that another run with the right inventory would not simply restore."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from ....module_utils._node.base import owners_env
from ....module_utils._node.gateway.haproxy_config import MAIN_KEY
from ....module_utils._node.rollout.records import repeats_undone_change, title
from ....module_utils._node.schema import decisions
from ....module_utils._node.schema.deployments import Outline
from ....module_utils._node.schema.facts import Facts
from ..config.findings import join_truncated
from ..config.settings import Settings
from . import keys, transition
from .models.model_plan import ModelPlan
from .models.slot_assignment import Seat
from .setup_plan import NodeSetup

Document = Mapping[str, Any]  # a deployment


@dataclass(frozen=True)
class Loss:
    kind: Literal["nodes", "tls", "history", "keys", "rolled_back", "models", "changes"]
    text: str  # completes a sentence that begins with "This run"
    needs_consent: bool = True  # False if an unattended run may proceed


def _nodes(settings: Settings, facts: Mapping[str, Facts], seats: Sequence[Seat]) -> Iterator[Loss]:
    """Yield a loss if nodes are dropped. A deployment lists only its own nodes, and a stopped one may be stale."""
    members = {name for node in facts.values() for name in node["setup"]["members"]}
    documents = [each for seat in seats if transition.runs(seat.facts) or not members for each in seat.documents]
    members |= {name for document in documents for name in document["cluster"]}
    if dropped := sorted(members - {*settings.all_names, settings.remove}):
        staying = ", ".join(settings.all_names)
        yield Loss("nodes", f"drops {', '.join(dropped)} from the cluster, because the inventory has only {staying}")


def _keys(settings: Settings, facts: Mapping[str, Facts]) -> Iterator[Loss]:
    if names := keys.revoked_in_inventory(settings):
        text = f"accepts a revoked key again, because the inventory has its value: {', '.join(names)}"
        yield Loss("keys", text, needs_consent=not settings.memory.has_seen_all)  # else it was put back on purpose
    held = {name for node in facts.values() for name in node["setup"]["named_keys"]}
    if accepted := decisions.accepted_keys(settings.memory.decisions):  # a node that was away still has older ones
        held = accepted.keys() - {MAIN_KEY}
    if revoked := sorted(held - settings.api_keys.keys()):
        is_all = len(revoked) == len(held)
        which = "every named key" if is_all else "named keys that spark_api_keys no longer has"
        yield Loss("keys", f"deletes {which}: {', '.join(revoked)}", needs_consent=is_all)


def _identity(document: Document) -> dict[str, object]:
    """Return what a deployment runs, and where."""
    return {
        "vllm": document.get("image") or document["version"],
        "release": document["release"],
        "model": document["model"]["name"],
        "weights": document["model"]["path"],
        "nodes": sorted(document["cluster"]),
    }


def _options(document: Document, public: Collection[str]) -> dict[str, object]:
    """Return each unit's options and variables by their names."""
    found: dict[str, object] = {}
    for unit, spec in owners_env.masked_units(document["units"], public).items():
        options = re.split(r"\0(?=--)", "\0".join(spec["argv"]))
        found |= {unit + re.split(r"[=\0]", option)[0]: option for option in options}
        found |= {f"{unit} {name}": value for name, value in spec["env"].items()}
    return found


def _reapplies_rolled_back(seat: Seat, model: ModelPlan, node: str) -> bool:
    """Tell whether the plan reapplies any part of the change that the last rollback undid on this node."""
    state = seat.facts[node]["state"]
    if not (found := state.get("rolled_back")) or not (
        present := state["deployment"] or next(iter(seat.documents), None)
    ):
        return False
    wanted = (model.nodes.get(node) or next(iter(model.nodes.values()))).deployment
    documents: list[Document] = [found["document"], present, wanted]
    undone, now, planned = map(_identity, documents)
    if undone != now:  # then the options differ as a consequence, and tell nothing
        return repeats_undone_change(undone, now, planned)
    if planned["model"] != now["model"]:
        return False
    public = wanted.get("public_env", ())
    return seat.name in found["same_env"] or repeats_undone_change(*(_options(each, public) for each in documents))


def _rolled_back(settings: Settings, seats: Sequence[Seat], models: Mapping[str, ModelPlan]) -> Iterator[Loss]:
    chosen = [view.name for view in settings.chosen if view.serves]
    for seat in (seat for seat in seats if seat.is_planned and seat.name in chosen):
        for node, has in seat.facts.items():
            if (found := has["state"].get("rolled_back")) and _reapplies_rolled_back(seat, models[seat.name], node):
                whose, left = f" for {seat.name}" * bool(seat.name), cast(Outline, found["document"])
                yield Loss(
                    "rolled_back",
                    f"brings back a change that was rolled back{whose}, because the inventory has it. The rollback "
                    f"left {title(left)} on {', '.join(left['cluster'])}",
                )
                break


def find(
    settings: Settings,
    facts: Mapping[str, Facts],
    seats: Sequence[Seat],
    models: Mapping[str, ModelPlan],
    setup: Mapping[str, NodeSetup],
    concerns: Collection[str],
) -> list[Loss]:
    """List the losses that a run with these concerns would cause."""
    if settings.stage_only and {"service", "gateway"} <= {*concerns}:
        return []  # site.yml then installs no service. A role that runs alone still does.
    switches = "service" in concerns and not settings.stage_only
    found = list(_nodes(settings, facts, seats)) if switches or "monitoring" in concerns else []
    if "gateway" in concerns and not settings.tls_certificate and any(n["setup"]["tls"] for n in facts.values()):
        found.append(Loss("tls", "turns HTTPS into plain HTTP, because the inventory has no spark_tls_certificate"))
    for name in (name for name, node in setup.items() if "gb10-prometheus" in node.removes):
        why = "it is no longer the head" if settings.monitoring else "spark_monitoring is off"
        found.append(Loss("history", f"deletes the history that monitoring has stored on {name}, because {why}"))
    if {"service", "gateway", "watchdog"} & {*concerns}:  # each of these hands out the keys
        found += _keys(settings, facts)
    for by, names in settings.memory.undone.items():
        found.append(
            Loss("changes", f"undoes what {by} has changed, which this inventory lacks: {join_truncated(names)}")
        )
    if switches:
        found += _rolled_back(settings, seats, models)
        if stopping := [name for name in settings.memory.served if settings.use and name not in settings.use]:
            found.append(Loss("models", f"stops {', '.join(stopping)}", needs_consent=False))
    return found
