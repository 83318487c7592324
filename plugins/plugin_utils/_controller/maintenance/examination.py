"""Check nodes after an update or a reboot, before their models start."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.json_values import Json
from ..config.findings import Finding
from ..config.settings import Settings
from ..plan import host_checks
from ..plan.models import slot_assignment
from ..plan.models.slot_assignment import AllFacts
from ..plan.plan import Plan
from ..rollout import release_checks
from . import groups


def accepted_releases(settings: Settings, facts: AllFacts, slots: Collection[str], node: str) -> list[str]:
    """Return the releases from which the models in `slots` start on a node."""
    records = [groups.accepted(seat) for seat in slot_assignment.seats(settings, facts) if seat.slot in slots]
    return [record.documents[node]["release"] for record in records if record and node in record.entries]


def request(settings: Settings, node: Facts, paths: Sequence[Json], releases: Sequence[str]) -> Json:
    """Return the request for a node to ping these paths, and to check these releases against its driver."""
    return {"paths": paths, "target": host_checks.gpu_target(settings, node["host"]), "releases": releases}


def findings(settings: Settings, facts: AllFacts, examined: Mapping[str, Json]) -> Iterator[Finding]:
    """Yield findings for the examined nodes only, since the other nodes may not have been updated yet."""
    yield from host_checks.machines(settings, {name: facts[name] for name in examined})
    for name, found in examined.items():
        for fault in found["path_faults"]:
            yield Finding("fabric", "fail", fault, node=name)
        for release in found["releases"].values():
            yield from release_checks.kernel_findings(name, release["kernels"])


def outdated(settings: Settings, facts: AllFacts, plan: Plan) -> Collection[str]:
    """Return the models, such as stopped ones, whose deployed release is not the one the inventory now asks for."""
    seats = (seat for seat in slot_assignment.seats(settings, facts) if seat.name in plan.models)
    return [
        seat.title
        for seat in seats
        if any(each["release"] != plan.models[seat.name].release for each in seat.documents)
    ]
