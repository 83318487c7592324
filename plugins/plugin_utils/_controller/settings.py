"""The inventory, checked and typed."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils._node.store import Json
from . import setting_rules, variables
from .findings import Finding, Refusal

GROUP = "spark"
MAX_NODES = 16
MAX_NUMBER = 245  # a node's host number is 9 + spark_node
# Names reserved for documentation never resolve, so a host under one is a placeholder.
_PLACEHOLDERS = (".example", ".invalid", ".example.com", ".example.net", ".example.org")


@dataclass(frozen=True)
class Node:
    name: str
    number: int
    host: str


@dataclass(frozen=True)
class Settings:
    """One field for each `spark_` variable, without the prefix. `nodes` is in `spark_node` order."""

    nodes: tuple[Node, ...]
    skip_checks: list[str]
    cuda_home: str
    download_env: dict[str, str]
    dpkg_lock_timeout: int
    topology: str
    existing_fabric: str
    fabric_network: str
    fabric_confirm_timeout: int
    nccl_source: str
    nccl_repo: str
    nccl_ref: str
    nccl_archive: str | None
    nccl_archive_sha256: str | None
    nccl_make_args: dict[str, str]
    nccl_jobs: int | None
    vllm_version: str
    vllm_lock: str | None
    extra_packages: list[str]
    package_overrides: list[str]
    package_index: str | None
    package_extra_indexes: list[str]
    model: str
    model_revision: str
    hf_token: str | None
    draft_model: str | None
    model_files: dict[str, Any]
    recipe: str | None
    recipe_defaults: dict[str, Any]
    recipe_consent: bool
    runtime: str
    image: str | None
    vllm_source: dict[str, Any]
    triton_source: dict[str, Any]
    source_jobs: int | None
    patches: list[str]
    fp8_fallback: str
    ray_port: int
    ray_object_store_mib: int
    executor: str
    vllm_args: dict[str, Any]
    env: dict[str, str | None]
    api_port: int
    api_key: str | None
    tls_certificate: str | None
    tls_key: str | None
    firewall: bool
    nodes_per_replica: int | None
    engine_port: int
    start_timeout: int
    drain_timeout: int
    speed_margin: int
    known_answer: dict[str, str]
    stage_only: bool
    lock_timeout: int
    watchdog: bool
    watchdog_patience: int
    watchdog_restarts: int
    watchdog_port: int
    earlyoom: bool
    gpu_clock_limit: int | None
    doctor_bundle: str | None
    check_files: bool
    check_bandwidth: bool
    check_report: str | None
    remove: str | None
    confirm: str | None
    keep_models: bool
    # Not variables. They are filled in from the files and presets that the variables name.
    preset: str | None = None
    scripts: tuple[Json, ...] = ()  # a recipe's mods and hooks: `name`, `command` and `files`, by path in base64
    diffs: tuple[Json, ...] = ()  # `name` and `text` of each patch
    refusals: tuple[str, ...] = ()  # why they cannot be used
    notes: tuple[Finding, ...] = ()  # what the plan has to say about them

    @property
    def head(self) -> Node:
        return self.nodes[0]

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    @property
    def replica_size(self) -> int:
        return min(self.nodes_per_replica or MAX_NODES, len(self.nodes))

    def waived(self, finding: Finding) -> Finding:
        """A failure as `spark_skip_checks` leaves it: skipped, or with a note on how to skip it."""
        if finding.status != "fail" or finding.check not in variables.declared()["spark_skip_checks"]["choices"]:
            return finding
        if finding.check in self.skip_checks:
            return replace(finding, status="skipped", remedy="")
        return replace(finding, remedy=f"{finding.remedy} (To waive this: spark_skip_checks: [{finding.check}].)")


def _nodes(hosts: Mapping[str, Mapping[str, Any]], problems: list[str]) -> tuple[Node, ...]:
    nodes: dict[int, Node] = {}
    for name, given in sorted(hosts.items()):
        try:
            number = variables.convert("spark_node", given.get("spark_node"))
        except ValueError as error:
            problems.append(f"{name}: {error}")
            continue
        if number is None:
            problems.append(f"{name} has no spark_node. Give each host its own number; the lowest is the head.")
        elif not 1 <= number <= MAX_NUMBER:
            problems.append(f"{name} has spark_node {number}; it must be from 1 to {MAX_NUMBER}.")
        elif number in nodes:
            problems.append(f"{nodes[number].name} and {name} both have spark_node {number}. Give each its own.")
        else:
            nodes[number] = Node(name, number, str(given.get("ansible_host") or name))
    if len(hosts) > MAX_NODES:
        problems.append(f"The group '{GROUP}' has {len(hosts)} hosts; a cluster has at most {MAX_NODES}.")
    return tuple(node for _, node in sorted(nodes.items()))


def _unknown(name: str) -> str:
    known = {entry.removeprefix("spark_"): entry for entry in variables.declared()}
    typed = name.lower().removeprefix("spark_")
    close = difflib.get_close_matches(typed, known, 1, 0.6) or [entry for entry in known if typed in entry][:1]
    hint = f"Did you mean {known[close[0]]}?" if close else "docs/variables.md lists those that exist."
    return f"{name} is not a variable of gb10.cluster. {hint}"


def _shared(name: str, hosts: Mapping[str, Mapping[str, Any]]) -> Any:
    values = {host: variables.convert(name, given.get(name)) for host, given in sorted(hosts.items())}
    first, *others = values
    differing = [host for host in others if values[host] != values[first]]
    if differing:
        raise ValueError(
            f"{name} differs between {first} and {', '.join(differing)}. It applies to the whole cluster: set it "
            f"once, under the vars of the group '{GROUP}'."
        )
    return setting_rules.tidy(name, values[first])


def load(hosts: Mapping[str, Mapping[str, Any]]) -> Settings:
    """Check each host's `spark_` variables and `ansible_host`. All problems are reported together."""
    if not hosts:
        raise Refusal(
            f"The inventory has no hosts in the group '{GROUP}'. Check the path after -i, and compare the file with "
            "inventories/spark-pair/hosts.yml."
        )
    problems: list[str] = []
    nodes = _nodes(hosts, problems)
    given = {name for entries in hosts.values() for name in entries if name.lower().startswith("spark_")}
    problems += [_unknown(name) for name in sorted(given - variables.declared().keys())]
    values = {}
    for name in sorted(variables.declared().keys() - {"spark_node"}):
        try:
            values[name.removeprefix("spark_")] = _shared(name, hosts)
        except ValueError as error:
            problems.append(str(error))
    if problems:
        raise Refusal(*problems)
    return Settings(nodes=nodes, **values)


def conflicts(settings: Settings) -> Iterator[Finding]:
    """What the values are not allowed to be together."""
    count, size = len(settings.nodes), settings.nodes_per_replica
    if size and count % size:
        sizes = ", ".join(str(each) for each in range(1, count + 1) if not count % each)
        message = f"spark_nodes_per_replica is {size}, and {count} nodes do not divide into groups of {size}."
        yield Finding("replicas", "fail", message, f"Use one of {sizes}, or change the number of nodes.")
    yield from port_clashes(settings)


def port_clashes(settings: Settings) -> Iterator[Finding]:
    """The head listens on all of these, and the firewall closes all but the API's."""
    ports = {"api": settings.api_port, "engine": settings.engine_port, "ray": settings.ray_port}
    ports |= {"watchdog": settings.watchdog_port} if settings.watchdog else {}
    for one, other in itertools.combinations(ports, 2):
        if ports[one] == ports[other]:
            message = f"spark_{one}_port and spark_{other}_port are both {ports[one]}."
            yield Finding("ports", "fail", message, "Give each a port of its own.")


def without_leaver(settings: Settings) -> Settings:
    """The cluster that remove_node.yml leaves."""
    names = ", ".join(settings.names)
    if not settings.remove:
        raise Refusal(f"Say which node leaves: -e spark_remove=NODE, with one of {names}.")
    if settings.remove not in settings.names:
        raise Refusal(
            f"spark_remove is '{settings.remove}', and the group '{GROUP}' has {names}. Name one of them; a node keeps "
            "its line in the inventory until it has been removed."
        )
    if len(settings.nodes) == 1:
        raise Refusal(f"{settings.remove} is the last node. To take gb10.cluster off it, run uninstall.yml.")
    return replace(settings, nodes=tuple(node for node in settings.nodes if node.name != settings.remove))


def refuse_placeholders(settings: Settings) -> None:
    found = [node for node in settings.nodes if node.host.lower().rstrip(".").endswith(_PLACEHOLDERS)]
    if found:
        raise Refusal(
            f"{', '.join(f'{node.name} ({node.host})' for node in found)}: the inventory still has the sample's "
            "placeholder. Set ansible_host to the name or address at which you reach each Spark over SSH."
        )
