"""What has to be planned for a selection of site.yml's parts, and whether the nodes can do without the others."""

from collections.abc import Collection, Iterator, Mapping

from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.job_specs import kind_of
from ..config.findings import Finding
from .models import seating
from .plan import CONCERNS, Plan

_STAGED = ("nccl", "release", "model")


def concerns(selected: Collection[str]) -> list[str]:
    """Return what has to be planned. The service is planned whole, to see whether it can do without the rest."""
    implied = ("fabric", *_STAGED) if "service" in selected else ()
    return [concern for concern in CONCERNS if concern in selected or concern in implied]


def _needed(selected: Collection[str], plan: Plan, facts: Mapping[str, Facts]) -> Iterator[tuple[str, str]]:
    """Yield each part that the selected ones depend on, with the reason."""
    clusters = [{*(node["state"]["deployment"] or {}).get("cluster", ())} for node in seating.together(facts).values()]
    if "service" in selected:
        yield "gateway", "the service's keys and routes are the gateway's too"
        yield "firewall", "the service's ports would be open, or closed to its own ranks"
        if plan.changes_fabric:
            yield "fabric", "the fabric is not set up as planned"
        if any(plan.models):
            yield "watchdog", "each model has a watchdog of its own"
        elif any(clusters) and any(cluster != plan.nodes.keys() for cluster in clusters):
            yield "watchdog", "the nodes change, and the watchdog restarts ranks only when it runs on all"
        for part in _STAGED:
            if lacking := [name for name, node in plan.nodes.items() if part in map(kind_of, node.jobs)]:
                yield part, f"it has yet to be staged on {', '.join(lacking)}"
    if "release" in selected:
        yield "nccl", "a release is installed with its NCCL"
    if "watchdog" in selected and not all(clusters):
        yield "gateway", "it hands out the keys, which the watchdog needs on a new node"


def findings(selected: Collection[str], plan: Plan, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    """Yield what forbids running only these parts on these nodes."""
    for part, reason in _needed(selected, plan, facts):
        if part not in selected:
            yield Finding("tags", "fail", f"The tags leave out '{part}', and {reason}.", "Select it too.")
    if plan.stage_only and not {*selected} & {*_STAGED, "fabric", "service"}:
        message = "spark_stage_only leaves out all that the tags select."
        yield Finding("tags", "fail", message, "Run without one of them.")
