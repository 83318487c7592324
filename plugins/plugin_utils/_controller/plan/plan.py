"""The plan: one pure function from the inventory and the nodes' facts to everything that the roles do."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from ....module_utils._node.base.observe_host import GATEWAY_PACKAGES, OPTIONAL_PACKAGES
from ....module_utils._node.rollout.swap import Turns
from ....module_utils._node.schema.facts import Facts, Network
from ....module_utils._node.schema.job_specs import FabricChange, StagingJobs, StoreJob
from ....module_utils._node.schema.json_values import Json
from ..config import model_extras, tls
from ..config.findings import Finding, Refusal
from ..config.loading import port_clashes
from ..config.lock_files import Locks
from ..config.settings import ModelSettings, Settings, SharedSettings
from . import host_checks, image_plan, losses, monitoring_plan, setup_plan, transition
from .losses import Loss
from .models import model_plan, sharing, slot_assignment, store_plan, turns, weights
from .models.model_plan import ModelPlan
from .models.slot_assignment import Seat
from .network import cabling, configured_fabric, fabric_plan, floating_plan, ring
from .network.fabric_plan import Fabric
from .setup_plan import NodeSetup
from .staging_plan import Staging
from .transition import Timing

# A role that runs alone plans and checks only the concerns that it needs.
CONCERNS = ("fabric", "nccl", "release", "model", "service", *setup_plan.CONCERNS)


@dataclass(frozen=True)
class NodePlan:
    addresses: list[str]
    interfaces: dict[str, str]
    control_address: str
    system_packages: list[str]
    fabric_change: FabricChange | None
    paths: list[Json]
    store_move: StoreJob | None
    jobs: StagingJobs
    share: Json


@dataclass(frozen=True)
class Plan:
    topology: str
    links: list[dict[str, int]]
    head: str
    url: str
    models: dict[str, ModelPlan]  # by name; spark_model has the empty name
    left_alone: list[str]  # the nodes that are away or lent
    waiting: dict[str, list[str]]  # the models that are not planned, by their titles, and which of those each needs
    turns: Turns
    nodes: dict[str, NodePlan]
    setup: dict[str, NodeSetup]
    findings: list[Finding]
    changes_fabric: bool
    fabric_timing: dict[str, Timing]
    pauses: bool
    serves: bool | None  # whether clients get answers before this run
    departed: list[str]
    losses: list[Loss]
    stages: bool
    stage_only: bool
    dpkg_lock_timeout: int

    @property
    def first(self) -> ModelPlan:
        """Return the only model, or the first of those that are to serve."""
        return min(self.models.values(), key=lambda model: not model.wanted)

    def as_json(self) -> Json:
        return asdict(self)


def _model_request(settings: ModelSettings, concerns: Collection[str]) -> Json:
    archive = settings.nccl_archive or ""
    return {
        "vllm_version": settings.vllm_version,
        "image": settings.image if image_plan.wanted(settings) else None,
        "model": model_extras.request(settings) if "model" in concerns else None,
        "nccl_archive": archive if archive.startswith("/") else None,
    }


def request(settings: Settings, concerns: Collection[str]) -> Json:
    """Return the request that tells the nodes which facts to gather."""
    models = {view.name: _model_request(view, concerns) for view in settings.models}
    places: Json = {"store": settings.store, "caches": settings.model_caches}
    places |= {"api_address": settings.api_address} if settings.api_address and "gateway" in concerns else {}
    places |= {"monitoring_ports": monitoring_plan.ports(settings)} if {"monitoring", "firewall"} & {*concerns} else {}
    return {"cuda_home": settings.cuda_home, "watchdog_port": settings.watchdog_port, "models": models, **places}


def planned_fabric(settings: Settings, facts: Mapping[str, Facts], found: list[Finding]) -> Fabric:
    """Plan the fabric. With faulty cabling, assume the usual one, so that the run reports other problems too."""
    if settings.left_alone:
        return configured_fabric.read(settings, facts)
    judge: Callable[[str, Fabric, Network], Iterator[Finding]] = fabric_plan.findings
    try:
        fabric = fabric_plan.lay_out(settings, facts, fabric_plan.find_cabling(settings, facts))
    except Refusal as refusal:
        found.append(Finding("cabling", "fail", str(refusal)))
        fabric = fabric_plan.lay_out(settings, facts, cabling.usual(settings.names, "auto"))
        judge = fabric_plan.uncabled_findings
    found += [each for name in settings.names for each in judge(name, fabric, facts[name]["network"])]
    found += ring.findings(settings, facts, fabric)
    return fabric


def _url(address: str, port: int, tls: bool) -> str:
    return f"{'https' if tls else 'http'}://{address}:{port}/v1"


def _own_address(settings: SharedSettings, head: Network) -> str:
    """Return the head's address for the controller: the one that SSH connected to, if that is on the LAN."""
    address, lan = head["ssh_address"], fabric_plan.management(head)
    if not address or address.startswith("127.") or ":" in address or fabric_plan.on_fabric(head, address):
        return lan.address if lan else settings.first.host
    return address


def url(settings: SharedSettings, gateway: Network, port: int, tls: bool) -> str:
    """Return the API's present URL, from the network of a node with a gateway."""
    return _url(gateway["floating"]["address"] if "floating" in gateway else _own_address(settings, gateway), port, tls)


def _concern_findings(
    settings: Settings,
    facts: Mapping[str, Facts],
    seats: Sequence[Seat],
    timing: Mapping[str, Timing],
    concerns: Collection[str],
) -> Iterator[Finding]:
    if "service" in concerns:
        yield from transition.findings(settings, facts)
        if (settings.only or settings.left_alone) and transition.departed(settings, facts):
            message = "A node has left, so Ray's token changes, and all models have to restart."
            remedy = (
                f"That needs {', '.join(settings.left_alone)}." if settings.left_alone else "Run without spark_only."
            )
            yield Finding("membership", "fail", message, remedy)
        for seat in (seat for seat in seats if seat.waits_for and seat.settings.serves):
            if seat.name in (*settings.only, *({*(settings.use or ())} - {*settings.memory.served})):
                message = f"{seat.name} needs {', '.join(seat.waits_for)}, which is away or lent."
                yield Finding("membership", "fail", message, "Leave that model out for now.")
        if "gateway" not in concerns and (len(seats) > 1 or seats[0].slot):
            message = "With spark_models, the roles of Ray and vLLM cannot run alone: each model needs its route."
            yield Finding("service", "fail", message, "Run site.yml, with -e spark_only=NAME for one model.")
    if {"service", "firewall", "gateway", "watchdog"} & set(concerns):
        yield from port_clashes(settings, [seat.number for seat in seats])
    if {"service", "gateway"} & set(concerns):
        yield from tls.findings(settings)
    if "gateway" in concerns:
        yield from floating_plan.findings(settings, facts)
        is_new = settings.api_address and any("floating" not in node["network"] for node in facts.values())
        if is_new and ("service" not in concerns or settings.only):
            message = "With spark_api_address a node gets a new gateway, which needs the routes to all models."
            yield Finding("gateway", "fail", message, "Run site.yml as a whole.")
    if settings.stage_only and "after_stop" in timing.values():
        message = "Nothing can be staged before addresses change that the serving model uses."
        yield Finding("fabric", "fail", message, "Run without spark_stage_only.")
    if timing and "fabric" not in concerns:
        yield Finding("fabric", "fail", "The fabric is not set up as planned.", "Run qsfp_network first.")
    elif set(timing.values()) - {"now"} and ("service" not in concerns or settings.only):
        message = "The fabric has to change, and netplan would break the model that is serving."
        yield Finding("fabric", "fail", message, "Run site.yml as a whole, which does it during a restart.")


def named(finding: Finding, model: str) -> Finding:
    """Return the finding labelled with its model's name, or unchanged if the model has no name."""
    return replace(finding, message=f"{model}: {finding.message}", model=model) if model else finding


def system_packages(node: Facts, has_gateway: bool) -> list[str]:
    """Return the system packages to install. `setup_plan` adds the optional ones."""
    unneeded = (*OPTIONAL_PACKAGES, *(() if has_gateway else GATEWAY_PACKAGES))
    return [package for package in node["host"]["missing_packages"] if package not in unneeded]


def make(
    settings: Settings,
    facts: Mapping[str, Facts],
    locks: Locks,
    concerns: Collection[str] = CONCERNS,
    program: str = "",
) -> Plan:
    """Return the plan, which must not be carried out if a finding fails. `program` is gb10-node's SHA-256."""
    seats = slot_assignment.seats(settings, {name: facts[name] for name in settings.names})
    prunable = weights.prunable(settings, {name: facts[name] for name in settings.names})
    facts = slot_assignment.together({name: facts[name] for name in settings.names}, seats)
    found = [*settings.notes, *host_checks.machines(settings, facts)]
    fabric = planned_fabric(settings, facts, found)
    staging, models = Staging(settings.defaults, facts, fabric), {}
    for seat in seats:
        if seat.is_planned:
            model_planner = model_plan.Planner(settings, seat, fabric, staging, locks)
            models[seat.name] = model_planner.plan(concerns)
            found += [named(finding, seat.name) for finding in model_planner.findings]
    if "model" in concerns:
        staging.add_store()
        found += [each for name, node in facts.items() for each in store_plan.findings(settings, name, node)]
    found += staging.findings(prunable)
    changes = {
        name: None if settings.left_alone else fabric_plan.change(settings, fabric.halves[name], node["network"])
        for name, node in facts.items()
    }
    timing = transition.fabric_timing(facts, changes, one_model=len(seats) == 1)
    if "service" in concerns:
        shares = {seat.name: seat.memory or sharing.share(seat.settings) for seat in seats if seat.wanted}
        found += sharing.findings(settings, facts, shares | {name: model.memory for name, model in models.items()})
    found += _concern_findings(settings, facts, seats, timing, concerns)
    nodes = {
        name: NodePlan(
            addresses=[str(half.address) for half in fabric.halves[name]],
            interfaces={half.interface: str(half.address) for half in fabric.halves[name]},
            control_address=fabric.control[name].address,
            system_packages=system_packages(facts[name], name in settings.gateways),
            fabric_change=changes[name],
            paths=fabric_plan.ping_targets(name, fabric.halves),
            store_move=store_plan.move(settings, facts[name])
            if "model" in concerns and name in settings.workers
            else None,
            jobs=staging.jobs[name],
            share=staging.share(name),
        )
        for name in settings.names
    }
    setup, as_json = {}, {name: vars(node) for name, node in nodes.items()}
    for name, node in nodes.items():
        planner = setup_plan.Planner(name, settings, facts, program)
        setup[name] = planner.plan(as_json, seats, models, concerns)
        node.system_packages.extend(planner.packages)
        found += planner.findings
    serving = [model.serves for model in models.values() if model.serves is not None]
    pauses = bool(set(timing.values()) - {"now"}) or any(model.pauses for model in models.values())
    first = facts.get(settings.first.name)
    address = settings.api_address or (_own_address(settings, first["network"]) if first else settings.first.host)
    return Plan(
        topology=fabric.cabling.topology,
        links=[dict(link) for link in fabric.cabling.links],
        head=settings.first.name,
        url=_url(address, settings.api_port, bool(settings.tls_certificate)),
        models=models,
        left_alone=settings.left_alone,
        waiting={seat.title: list(seat.waits_for) for seat in seats if seat.waits_for and settings.is_about(seat.name)},
        turns=turns.plan(settings, facts, seats, models),
        nodes=nodes,
        setup=setup,
        findings=found,
        changes_fabric=bool(timing),
        fabric_timing=timing,
        pauses="service" in concerns and pauses,
        serves=any(serving) if serving else None,
        departed=transition.departed(settings, facts) if "service" in concerns else [],
        losses=losses.find(settings, facts, seats, models, setup, concerns),
        stages=any(staging.jobs.values()),
        stage_only=settings.stage_only,
        dpkg_lock_timeout=settings.dpkg_lock_timeout,
    )
