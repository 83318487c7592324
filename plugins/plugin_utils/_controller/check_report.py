"""What check.yml asks of each node, and the report that it makes of the answers. Pure, like the plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

from netaddr import IPNetwork

from ...module_utils._node.facts import Facts, Network
from ...module_utils._node.hardware import PORT_OF
from ...module_utils._node.store import Json
from . import addressing, bandwidth_report, drift_report, fabric_plan, gate, health_checks, host_checks, probe_report
from .addressing import Half
from .findings import Finding, merged
from .plan import Plan
from .settings import Settings

_ORDER = ("fail", "unknown", "warn", "skipped", "ok")


@dataclass(frozen=True)
class Answers:
    """What the nodes said. One that could not be reached is in none of these, and `silent` says why."""

    facts: Mapping[str, Facts]
    silent: Mapping[str, str]
    examined: Mapping[str, Json]
    probed: Mapping[str, Json]
    measured: Mapping[str, list[Json]]


def _configured(network: Network) -> list[Half]:
    """The fabric that a node should have now: ours, or else one that its owner made."""
    live = {
        name: found["addresses"][0]
        for name, found in network["interfaces"].items()
        if name in PORT_OF and found["addresses"] and found["carrier"]
    }
    if ours := addressing.addresses_in(network["netplan"]):
        return [Half(name, IPNetwork(address), 0) for name, address in ours.items()]
    return [Half(name, IPNetwork(address), 0, network["interfaces"][name]["mtu"]) for name, address in live.items()]


def _paths(facts: Mapping[str, Facts]) -> dict[str, list[Json]]:
    halves = {name: _configured(node["network"]) for name, node in facts.items()}
    return {name: fabric_plan.paths_from(name, halves) for name in facts}


def requests(settings: Settings, facts: Mapping[str, Facts], passive: bool = False) -> dict[str, Json]:
    """If `passive`, nothing is asked of a GPU or of the model, and no link is loaded."""
    paths = _paths(facts)
    probes = {} if passive or "gpu_probe" in settings.skip_checks else probe_report.requests(facts)
    links = bandwidth_report.requests(paths, facts) if settings.check_bandwidth and not passive else {}
    return {
        name: {
            "examine": {
                "target": gate.target(settings, node["host"]),
                "files": settings.check_files,
                "paths": paths[name],
                "serving": not passive,
            },
            "probe": probes.get(name),
            "bandwidth": links.get(name),
        }
        for name, node in facts.items()
    }


def _fabric(name: str, network: Network, paths: list[Json], path_faults: list[str]) -> Iterator[Finding]:
    halves = _configured(network)
    for half in halves:
        live = network["interfaces"].get(half.interface)
        if not live or str(half.address) not in live["addresses"]:
            message = f"{half.interface} does not have its address {half.address}."
            yield Finding("fabric", "fail", message, "Check the cable, and run site.yml.", name)
        elif live["mtu"] != half.mtu:
            yield Finding(
                "fabric", "fail", f"{half.interface} has MTU {live['mtu']}, not {half.mtu}.", "Run site.yml.", name
            )
    for fault in path_faults:
        yield Finding("fabric", "fail", fault, "Mend that, or run site.yml.", name)
    if not paths:
        yield Finding("fabric", "skipped", "There is no addressed path to another node.", node=name)
    elif not path_faults:
        yield Finding("fabric", "ok", f"Full-size packets cross all {len(paths)} paths.", node=name)


def _serving(name: str, found: Json | None) -> Iterator[Finding]:
    look = "See `journalctl -u vllm-serve` there."
    if found is None:
        yield Finding("serving", "skipped", "No model is deployed.", node=name)
    elif found["stopped"]:
        yield Finding("serving", "fail", f"Not running: {', '.join(found['stopped'])}.", "Run site.yml.", name)
    elif found["status"] == 200:
        yield Finding("serving", "ok", "The model generated a token.", node=name)
    elif found["status"] is not None:
        yield Finding("serving", "fail", f"The model gave no token ({found['text']}); it may be loading.", look, name)


def _node(name: str, facts: Facts, found: Json, paths: list[Json]) -> Iterator[Finding]:
    if found["kernels"]:
        yield from gate.kernel_findings(name, found["kernels"])
    else:
        yield Finding("kernels", "skipped", "No release is installed.", "`gb10 kernels` can judge a wheel.", name)
    yield from health_checks.findings(name, facts, found["health"])
    yield from _fabric(name, facts["network"], paths, found["path_faults"])


def _probe_decides(settings: Settings) -> bool:
    return settings.fp8_fallback == "auto"


def _gpu(settings: Settings, answers: Answers) -> list[Finding]:
    if "gpu_probe" in settings.skip_checks:
        return [Finding("gpu_probe", "skipped", "spark_skip_checks waives the GPU probe.")]
    return probe_report.findings(answers.facts, answers.probed, _probe_decides(settings))


def make(settings: Settings, answers: Answers, plan: Plan | None, passive: bool = False) -> Json:
    """`plan` is None if a node is silent; the others are then judged by themselves."""
    remedy = "Check that it is on, and that you can reach it over SSH."
    found = [Finding("reach", "unknown", f"It did not answer: {why}", remedy, n) for n, why in answers.silent.items()]
    found += plan.findings if plan else host_checks.machines(settings, answers.facts)
    paths = _paths(answers.facts)
    for name, examined in answers.examined.items():
        found += _node(name, answers.facts[name], examined, paths[name])
        found += [] if passive else _serving(name, examined["serving"])
    software = {name: examined["software"] for name, examined in answers.examined.items()}
    wanted = {name: node.deployment for name, node in plan.nodes.items()} if plan else {}
    drift = drift_report.compare(settings.names, answers.facts, software, wanted)
    found += [*drift.findings, *([] if passive else _gpu(settings, answers))]
    if settings.check_bandwidth and not passive:
        found += bandwidth_report.findings(answers.measured)
    found = sorted((settings.waived(each) for each in found), key=lambda each: _ORDER.index(each.status))
    lines = [f"{each.status.upper():8}{each.check:11}{each}" for each in merged(found)]
    needing = probe_report.needing_fallback(answers.facts, answers.probed)
    return {
        "ok": not any(each.status in ("fail", "unknown") for each in found),
        "findings": [asdict(each) for each in found],
        "drift": drift.rows,
        "needs_fp8_fallback": needing if _probe_decides(settings) else [],
        "text": "\n".join([*lines, "", drift.table()] if drift.rows else lines),
    }
