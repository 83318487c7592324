"""Plan a run of only some of site.yml's parts, and check that the nodes do not need the parts left out."""

from collections.abc import Collection, Iterator, Mapping, Sized

from ....module_utils._node.gateway.haproxy_config import USER as GATEWAY_USER
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.job_specs import kind_of
from ..config.findings import Finding
from ..config.settings import Settings
from . import keys
from .models import slot_assignment
from .plan import CONCERNS, Plan

_STAGED = ("nccl", "release", "model")


def concerns(selected: Collection[str]) -> list[str]:
    """Return the concerns to plan. The service includes its dependencies, to check whether they can be left out."""
    implied = ("fabric", *_STAGED) if "service" in selected else ()
    return [concern for concern in CONCERNS if concern in selected or concern in implied]


def _needed(selected: Collection[str], plan: Plan, facts: Mapping[str, Facts]) -> Iterator[tuple[str, str]]:
    """Yield each part that the selected ones depend on, with the reason."""
    clusters = [
        {*(node["state"]["deployment"] or {}).get("cluster", ())} for node in slot_assignment.together(facts).values()
    ]
    if "service" in selected:
        yield "gateway", "the service's keys and routes are the gateway's too"
        yield "firewall", "the service's ports would be open, or closed to its own ranks"
        if plan.changes_fabric:
            yield "fabric", "the fabric is not set up as planned"
        if any(plan.models):
            yield "watchdog", "each model has a watchdog of its own"
        elif any(clusters) and any(cluster != {*plan.nodes, *plan.left_alone} for cluster in clusters):
            yield "watchdog", "the nodes change, and the watchdog restarts ranks only when it runs on all"
        for part in _STAGED:
            if lacking := [name for name, node in plan.nodes.items() if part in map(kind_of, node.jobs)]:
                yield part, f"it has yet to be staged on {', '.join(lacking)}"
    if "release" in selected:
        yield "nccl", "a release is installed with its NCCL"
    if "watchdog" in selected and not all(clusters):
        yield "gateway", "it hands out the keys, which the watchdog needs on a new node"


def findings(selected: Collection[str], plan: Plan, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    """Yield the reasons why the selected parts cannot run alone on these nodes."""
    for part, reason in _needed(selected, plan, facts):
        if part not in selected:
            yield Finding("tags", "fail", f"The tags leave out '{part}', and {reason}.", "Select it too.")
    if plan.stage_only and not {*selected} & {*_STAGED, "fabric", "service"}:
        message = "spark_stage_only leaves out all that the tags select."
        yield Finding("tags", "fail", message, "Run without one of them.")


def work(
    selected: Collection[str], settings: Settings, plan: Plan, facts: Mapping[str, Facts], recalled: Mapping[str, Sized]
) -> dict[str, bool]:
    """Tell for each selected step of site.yml whether it has anything to do on any node."""
    nodes, setups = plan.nodes.values(), plan.setup.values()
    jobs = {kind_of(job) for node in nodes for job in node.jobs}
    changes = {part for setup in setups for part in setup.changes}
    packages, memory = any(node.system_packages for node in nodes), settings.memory
    is_bare = not any(
        node["state"]["deployment"] or "gb10-gateway" in node["setup"]["present"]
        for node in slot_assignment.together(facts).values()
    )
    in_any_run = {
        "leave_out": settings.absent,
        "consent": plan.losses,
        "lock": True,
        "prepare": "node_base" in changes or packages or any(recalled.values()),
        "sharing": plan.stages,
        "staging": plan.stages and not is_bare,
        "first_staging": plan.stages and is_bare,
        "remember": memory.has_news,
    }
    staging: dict[str, Mapping[str, object]] = {
        "fabric": {
            "stop_for_fabric": "after_stop" in plan.fabric_timing.values(),
            "fabric": plan.changes_fabric,
            "ping": True,
        },
        "nccl": {"nccl": "nccl" in jobs},
        "release": {"release": "release" in jobs},
        "model": {"store": any(node.store_move for node in nodes), "model": "model" in jobs},
        "service": {"rollout": True},
    }
    served = [turn.model for turn in plan.turns.first if turn.do == "serve"]
    is_unconfirmed = any(name not in memory.confirmed or plan.models[name].pauses for name in served)
    sets_gateway_up = "gateway" in changes or any(setup.gateway and GATEWAY_USER in setup.users for setup in setups)
    serving: dict[str, Mapping[str, object]] = {
        "gateway": {
            "keys": not keys.are_settled(settings, facts, plan.departed),
            "gateway": sets_gateway_up,
            "gateway_settings": not sets_gateway_up,
            "address": any(setup.elects for setup in setups),
        },
        "service": {
            **{role: role in changes for role in ("ray_head", "ray_worker", "vllm_serve")},
            "remember_result": is_unconfirmed or memory.with_values(memory.afterwards) != memory.decisions,
            "firewall_cleanup": any(setup.settled_rules for setup in setups),
            "gateway_cleanup": any(setup.settled_gateway for setup in setups),
            "watchdog_cleanup": any(setup.settled_watchdogs for setup in setups),
        },
        **{part: {part: part in changes} for part in ("safeguards", "watchdog", "monitoring")},
        "firewall": dict.fromkeys(("firewall", "firewall_units"), "firewall" in changes),
    }
    tables = [table.get(part, {}) for table in [staging, *[serving] * (not plan.stage_only)] for part in selected]
    return {name: bool(has_work) for table in (in_any_run, *tables) for name, has_work in table.items()}
