"""The plan: one pure function from the inventory and the nodes' facts to everything that the roles do."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, replace

from ...module_utils._node import paths
from ...module_utils._node.facts import Facts, Network
from ...module_utils._node.store import Json
from . import (
    cabling,
    companions,
    environment,
    fabric_plan,
    gate,
    gateway_plan,
    host_checks,
    image_plan,
    presets,
    release_plan,
    ring,
    service_plan,
    transition,
)
from .fabric_plan import Fabric
from .findings import Finding, Refusal
from .image_plan import Image
from .release_plan import Locks, Release
from .settings import Settings, conflicts
from .split import Split, choose_split
from .staging_plan import Staging
from .transition import Timing

# A role that runs alone plans, and is refused for, only the concerns that it needs.
CONCERNS = ("fabric", "nccl", "release", "model", "service")


@dataclass(frozen=True)
class NodePlan:
    addresses: list[str]
    interfaces: dict[str, str]
    control_address: str
    env: dict[str, str]
    argv: list[str]
    system_packages: list[str]
    fabric_change: Json | None
    paths: list[Json]
    jobs: dict[str, Json]
    share: Json
    deployment: Json
    gate: Json


@dataclass(frozen=True)
class Plan:
    topology: str
    links: list[dict[str, int]]
    head: str
    url: str
    release: str
    model: Json
    split: Split
    replicas: list[list[str]]
    nodes: dict[str, NodePlan]
    findings: list[Finding]
    changes_fabric: bool
    fabric_timing: dict[str, Timing]
    pauses: bool
    departed: list[str]
    stages: bool
    stage_only: bool
    dpkg_lock_timeout: int

    def as_json(self) -> Json:
        return asdict(self)


def request(settings: Settings, concerns: Collection[str]) -> Json:
    """What the nodes have to look at."""
    archive = settings.nccl_archive or ""
    return {
        "cuda_home": settings.cuda_home,
        "vllm_version": settings.vllm_version,
        "image": settings.image if image_plan.wanted(settings) else None,
        "model": companions.request(settings) if "model" in concerns else None,
        "nccl_archive": archive if archive.startswith("/") else None,
    }


def _fabric(settings: Settings, facts: Mapping[str, Facts], found: list[Finding]) -> Fabric:
    """With faulty cabling, go on with the usual one, so that the other problems are reported in the same run."""
    judge: Callable[[str, Fabric, Network], Iterator[Finding]] = fabric_plan.findings
    try:
        fabric = fabric_plan.lay_out(settings, facts, fabric_plan.find_cabling(settings, facts))
    except Refusal as refusal:
        found.append(Finding("cabling", "fail", str(refusal)))
        fabric = fabric_plan.lay_out(settings, facts, cabling.usual(settings.names, "auto"))
        judge = fabric_plan.uncabled_findings
    found += [each for name in settings.names for each in judge(name, fabric, facts[name]["network"])]
    return fabric


def _split(
    settings: Settings, facts: Mapping[str, Facts], fabric: Fabric, model: Json | None, found: list[Finding]
) -> Split:
    memory = min(node["host"]["memory_total"] for node in facts.values())
    config, weights = (json.loads(model["config"]), model["weight_bytes"]) if model else ({}, 0)
    square = ring.is_square(fabric.cabling, settings.replica_size)
    try:
        split = choose_split(config, weights, settings.replica_size, memory, service_plan.options(settings), square)
    except ValueError as error:
        found.append(Finding("split", "fail", str(error)))
        return Split(settings.replica_size, 1, "", None, None)
    if split.misfit:
        found.append(Finding("model_fit", "fail", f"{settings.model}: {split.misfit}"))
    if split.warning:
        found.append(Finding("model_fit", "warn", f"{settings.model}: {split.warning}"))
    note = " A ring of four cannot carry Ray, so vLLM's native executor joins the nodes."
    return replace(split, reason=split.reason + note) if square and settings.executor == "ray" else split


def _staging(
    staging: Staging, release: Release, image: Image | None, model: Json | None, locks: Locks, concerns: Collection[str]
) -> Iterator[Finding]:
    settings = staging.settings
    if "nccl" in concerns:
        staging.add_nccl(release)
        yield from release_plan.findings(settings, release)
    if image and {"release", "service"} & set(concerns):
        uses_ray = service_plan.uses_ray(settings, staging.fabric.cabling, settings.replica_size)
        yield from image_plan.findings(settings, staging.facts, image, uses_ray)
        if "release" in concerns:
            staging.add_image(image, uses_ray)
    elif "release" in concerns:
        staging.add_release(release, locks.tools)
    if model:
        staging.add_model(model)
    yield from staging.findings()


def url(settings: Settings, head: Network, port: int, tls: bool) -> str:
    """The API's address as the controller can reach it: where its SSH connection arrived, if that says anything."""
    address, lan = head["ssh_address"], fabric_plan.management(head)
    if not address or address.startswith("127.") or ":" in address:
        address = lan.address if lan else settings.head.host
    return f"{'https' if tls else 'http'}://{address}:{port}/v1"


def _concern_findings(
    settings: Settings,
    facts: Mapping[str, Facts],
    fabric: Fabric,
    timing: Mapping[str, Timing],
    concerns: Collection[str],
) -> Iterator[Finding]:
    if "service" in concerns:
        fraction = service_plan.options(settings)["gpu-memory-utilization"]
        for name, node in facts.items():
            yield from host_checks.service(name, node, fraction)
        yield from environment.findings(settings, fabric, facts)
        yield from transition.findings(settings, facts)
        yield from conflicts(settings)
        yield from gateway_plan.findings(settings)
    if settings.stage_only and "after_stop" in timing.values():
        message = "Nothing can be staged before addresses change that the serving model uses."
        yield Finding("fabric", "fail", message, "Run without spark_stage_only.")
    if timing and "fabric" not in concerns:
        yield Finding("fabric", "fail", "The fabric is not set up as planned.", "Run qsfp_network first.")
    elif set(timing.values()) - {"now"} and "service" not in concerns:
        message = "The fabric has to change, and netplan would break the model that is serving."
        yield Finding("fabric", "fail", message, "Run site.yml, which does it during a restart.")


def make(settings: Settings, facts: Mapping[str, Facts], locks: Locks, concerns: Collection[str] = CONCERNS) -> Plan:
    """A plan with a failed finding must not be carried out, unless the settings waive it."""
    facts = {name: facts[name] for name in settings.names}
    head = facts[settings.head.name]
    found = [*settings.notes, *host_checks.machines(settings, facts)]
    fabric = _fabric(settings, facts, found)
    release = release_plan.name(settings, head, locks)
    image = image_plan.name(settings, facts, release.amend) if image_plan.wanted(settings) else None
    if image:
        release = replace(release, id=image.id, lock=None, nccl=None)
    model = next((node["sources"]["model"] for node in facts.values() if node["sources"]["model"]), None)
    if not model and head["sources"]["model_error"]:
        found.append(Finding("model", "fail", head["sources"]["model_error"]))
    split = _split(settings, facts, fabric, model, found)
    staging = Staging(settings, facts, fabric)
    found += _staging(staging, release, image, model, locks, concerns)
    changes = {name: fabric_plan.change(settings, fabric.halves[name], facts[name]["network"]) for name in facts}
    timing = transition.fabric_timing(facts, changes)
    found += _concern_findings(settings, facts, fabric, timing, concerns)

    served: Json = {
        "name": settings.model,
        "served_as": service_plan.served_as(settings),
        "commit": model and model["commit"],
        "path": str(paths.ARTIFACTS["models"] / (model["id"] if model else "unknown")),
    }
    found += presets.findings(settings, json.loads(model["config"]) if model else {})
    placed = companions.placed(settings, served["path"])
    if image:
        placed = replace(placed, vllm_version=image_plan.version(image))
    groups = service_plan.groups(settings, fabric.cabling)
    replicas = {
        name: service_plan.Replica(placed, facts, fabric, group, release.id, served, split)
        for group in groups
        for name in group
    }
    nodes = {
        name: NodePlan(
            addresses=[str(half.address) for half in fabric.halves[name]],
            interfaces={half.interface: str(half.address) for half in fabric.halves[name]},
            control_address=fabric.control[name].address,
            env=replicas[name].env(name),
            argv=replicas[name].argv(name),
            system_packages=[
                package
                for package in facts[name]["host"]["missing_packages"]
                if package != "haproxy" or name == settings.head.name
            ],
            fabric_change=changes[name],
            paths=fabric_plan.paths_from(name, fabric.halves),
            jobs=staging.jobs[name],
            share=staging.share(name),
            deployment=replicas[name].deployment(name),
            gate={
                "release": release.id,
                "target": gate.target(settings, facts[name]["host"]),
                "rehearsal": replicas[name].rehearsal(name) if model else None,
            },
        )
        for name in settings.names
    }
    if ring.routes_by_subnet(nodes[settings.head.name].env):
        found += ring.nccl_findings(release_plan.nccl_version(settings, release))
    deployments = {name: node.deployment for name, node in nodes.items()}
    return Plan(
        topology=fabric.cabling.topology,
        links=[dict(link) for link in fabric.cabling.links],
        head=settings.head.name,
        url=url(settings, head["network"], settings.api_port, bool(settings.tls_certificate)),
        release=release.id,
        model=served,
        split=split,
        replicas=[list(group) for group in groups],
        nodes=nodes,
        findings=found,
        changes_fabric=bool(timing),
        fabric_timing=timing,
        pauses="service" in concerns
        and (bool(set(timing.values()) - {"now"}) or transition.pauses(facts, deployments, staging.jobs)),
        departed=transition.departed(settings, facts),
        stages=any(staging.jobs.values()),
        stage_only=settings.stage_only,
        dpkg_lock_timeout=settings.dpkg_lock_timeout,
    )
