"""Build releases again on nodes whose Python or CUDA an update has changed, before their models start.

Only the inventory says how a release is built. An update must not roll out an inventory edit as a side effect, so it
rebuilds only for models that already run the release which the inventory asks for.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ....module_utils._node.schema.deployments import FromPackages, HistorySummary, Toolchain, origin_of
from ....module_utils._node.schema.facts import Host
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.step_records import NamedRelease
from ..config.findings import Finding
from ..config.lock_files import Locks
from ..config.settings import Settings
from ..plan import plan, release_plan
from ..plan.models import slot_assignment, weights
from ..plan.models.slot_assignment import AllFacts, Seat
from ..plan.release_plan import Release
from ..plan.staging_plan import Staging
from . import groups

Needed = Sequence[tuple[Seat, Release]]


@dataclass(frozen=True)
class Rebuild:
    """A group's staging. `stages`, `nodes` and `dpkg_lock_timeout` are as in the plan, which node_base reads."""

    downloader: str
    stages: bool
    nodes: dict[str, Json]
    dpkg_lock_timeout: int
    findings: list[Finding]


def _from_packages(seat: Seat) -> dict[str, HistorySummary]:
    """Return each node's accepted deployment, except those that run from an image, which updates do not affect."""
    record = groups.accepted(seat)
    entries = record.entries if record else {}
    return {name: entry for name, entry in entries.items() if isinstance(origin_of(entry["document"]), FromPackages)}


def _release(seat: Seat, host: Host, locks: Locks) -> Release:
    return release_plan.name(seat.settings, seat.facts[seat.settings.head.name] | {"host": host}, locks)


def _follows_the_inventory(seat: Seat, locks: Locks) -> bool:
    """Tell whether any node has the inventory's release. After a failed rebuild, an edit counts as the owner's fix."""
    for name, entry in _from_packages(seat).items():
        host = seat.facts[name]["host"]
        then: Host = {**host, **entry.get("built_with", {})}
        now, before = (_release(seat, each, locks).id for each in (host, then))
        if entry["document"]["release"] in (now, before) or (now != before and name in groups.paused(seat)):
            return True
    return False


def edited(settings: Settings, facts: AllFacts, locks: Locks, planned: Sequence[Json]) -> dict[str, str]:
    """Return, by slot, the titles of the planned groups' models for which the inventory asks for another release."""
    slots = {turn["slot"] for group in planned for turn in group["turns"]}
    seats = [seat for seat in slot_assignment.seats(settings, facts) if seat.slot in slots and _from_packages(seat)]
    return {seat.slot: seat.title for seat in seats if not _follows_the_inventory(seat, locks)}


def needed(settings: Settings, facts: AllFacts, locks: Locks, nodes: Sequence[str], slots: Collection[str]) -> Needed:
    """Return those of the models in `slots` that now need another release on these nodes, with that release."""
    found = []
    for seat in (seat for seat in slot_assignment.seats(settings, facts) if seat.slot in slots):
        release = _release(seat, facts[nodes[0]]["host"], locks)
        if {each["document"]["release"] for name, each in _from_packages(seat).items() if name in nodes} - {release.id}:
            found.append((seat, release))
    return found


def by_slot(releases: Needed) -> dict[str, NamedRelease]:
    return {seat.slot: {"id": release.id, "version": seat.settings.vllm_version} for seat, release in releases}


def stage(settings: Settings, facts: AllFacts, locks: Locks, nodes: Sequence[str], releases: Needed) -> Rebuild:
    """Plan the jobs that build the releases on these nodes."""
    fabric, found = plan.planned_fabric(settings, facts, []), list[Finding]()
    staging = Staging(settings.defaults, facts, fabric, builders=nodes)
    for seat, release in releases:
        staging.of(seat).add_nccl(release)
        staging.of(seat).add_release(release, locks.tools)
        found += release_plan.findings(seat.settings, release)
    found += staging.findings(weights.prunable(settings, facts))
    by_node = {
        name: {
            "jobs": staging.jobs[name],
            "share": staging.share(name),
            "system_packages": plan.system_packages(facts[name], has_gateway=False) if name in nodes else [],
        }
        for name in settings.names
    }
    return Rebuild(staging.downloader, any(staging.jobs.values()), by_node, settings.dpkg_lock_timeout, found)


def disk_findings(
    settings: Settings, facts: AllFacts, locks: Locks, planned: Sequence[Json], coming: Mapping[str, Toolchain]
) -> Iterator[Finding]:
    """Yield a finding for each disk too full for the releases that the `coming` Python or CUDA makes necessary."""
    updated = {name: node | {"host": {**node["host"], **coming.get(name, {})}} for name, node in facts.items()}
    for group in planned:
        nodes = group["nodes"]
        releases = needed(settings, updated, locks, nodes, {turn["slot"] for turn in group["turns"]})
        found = stage(settings, updated, locks, nodes, releases).findings
        yield from (each for each in found if each.check == "disk" and each.node in nodes)
