"""Check the inventory's variables, and turn them into typed settings."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ....module_utils._node.schema import decisions, slots
from ....module_utils._node.schema.decisions import Decisions
from ....module_utils._node.schema.json_values import Json
from . import setting_rules, variables
from .api_keys import ApiKey
from .findings import MAX_PROBLEMS, Finding, Refusal

GROUP = "spark"
MAX_NODES = 16
MAX_NUMBER = 245  # a node's host number is 9 + spark_node
PER_HOST = ("spark_env", "spark_gpu_clock_limit")
# Names reserved for documentation never resolve, so a host under one is a placeholder.
_PLACEHOLDERS = (".example", ".invalid", ".example.com", ".example.net", ".example.org")


@dataclass(frozen=True)
class Node:
    name: str
    number: int
    host: str
    env: Mapping[str, str | None] = field(default_factory=dict)  # the entries of spark_env that not all hosts share
    gpu_clock_limit: int | None = None


@dataclass(frozen=True)
class Memory:
    """What the cluster remembers, as a run has read it, and what the run adds."""

    decisions: Decisions = field(default_factory=decisions.none)  # with those that the run stores before its rollout
    afterwards: Mapping[str, Any] = field(default_factory=dict)  # what it decides once its rollout has succeeded
    has_news: bool = False  # for any node
    served: Sequence[str] = ()  # the models that were to serve before `spark_use`
    inventories: Mapping[str, Json] = field(
        default_factory=dict, repr=False
    )  # what to record, for the nodes that lack it
    confirmed: Collection[str] = ()  # the models that are known to run this inventory
    undone: Mapping[str, list[str]] = field(default_factory=dict)  # as `ledger.undone` gives it
    has_seen_all: bool = False  # this controller has run since the last change of any setting
    by: str = ""
    time: float = 0

    def with_values(self, values: Mapping[str, Any]) -> Decisions:
        return decisions.decide(self.decisions, values, self.by, self.time)


@dataclass(frozen=True, kw_only=True)
class SharedSettings:
    """The `spark_` variables that hold for all models, without the prefix."""

    nodes: tuple[Node, ...]  # those that the run works on, in `spark_node` order
    absent: tuple[Node, ...] = ()  # the others: away, lent, or outside --limit
    away: tuple[str, ...] = ()  # the absent nodes that a later run has to bring up to date
    lent: tuple[str, ...] = ()  # absent, except for the node with the only gateway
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
    vllm_lock: str | None
    package_overrides: list[str]
    package_index: str | None
    package_extra_indexes: list[str]
    model_store: str
    model_caches: list[str] | None
    hf_token: str | None
    recipe_consent: bool
    recipe_mods: list[str]
    vllm_source: dict[str, Any]
    triton_source: dict[str, Any]
    source_jobs: int | None
    patches: list[str]
    fp8_fallback: str
    ray_port: int
    ray_object_store_mib: int
    ray_memory_threshold: float
    api_address: str | None
    api_port: int
    api_wait: int
    api_key: str | None
    api_keys: dict[str, ApiKey]
    tls_certificate: str | None
    tls_key: str | None
    firewall: bool
    engine_port: int
    start_timeout: int
    drain_timeout: int
    speed_margin: int
    stage_only: bool
    lock_timeout: int
    watchdog: bool
    watchdog_patience: int
    watchdog_restarts: int
    watchdog_port: int
    earlyoom: bool
    monitoring: bool
    metrics_port: int
    alert_url: str | None
    doctor_bundle: str | None
    check_files: bool
    check_bandwidth: bool
    check_report: str | None
    remove: str | None
    lend: str | None
    reclaim: str | None
    confirm: str | None
    keep_models: bool
    update_firmware: bool
    reboot_timeout: int
    notes: tuple[Finding, ...] = ()  # findings about the files and presets that the variables name
    refusals: tuple[str, ...] = ()  # why those files and presets cannot be used

    @property
    def head(self) -> Node:
        """Return the node that downloads. While the first is absent or lent, the next one stands in."""
        return next((node for node in self.nodes if node.name not in self.lent), self.nodes[0])

    @property
    def all_nodes(self) -> list[Node]:
        return sorted((*self.nodes, *self.absent), key=lambda node: node.number)

    @property
    def first(self) -> Node:
        """Return the head of the whole cluster, which keeps the only gateway and the monitoring."""
        return self.all_nodes[0]

    @property
    def all_names(self) -> list[str]:
        return [node.name for node in self.all_nodes]

    @property
    def workers(self) -> list[str]:
        """Return the nodes on which the run may stage and start models."""
        return [name for name in self.names if name not in self.lent]

    @property
    def left_alone(self) -> list[str]:
        return [name for name in self.all_names if name not in self.workers]

    @property
    def names(self) -> list[str]:
        return [node.name for node in self.nodes]

    @property
    def gateways(self) -> list[str]:
        """Return the nodes that run a gateway."""
        return self.names if self.api_address else [self.first.name]

    @property
    def store(self) -> str | None:
        """Return spark_model_store, unless it is the default."""
        return None if self.model_store == variables.declared()["spark_model_store"]["default"] else self.model_store

    def node(self, name: str) -> Node:
        return next(node for node in self.all_nodes if node.name == name)

    def waived(self, finding: Finding) -> Finding:
        """Return a failure as skipped if `spark_skip_checks` names it, or else with a note on how to skip it."""
        if finding.status != "fail" or finding.check not in variables.declared()["spark_skip_checks"]["choices"]:
            return finding
        if finding.check in self.skip_checks:
            return replace(finding, status="skipped", remedy="")
        return replace(finding, remedy=f"{finding.remedy} (To waive this: spark_skip_checks: [{finding.check}].)")


@dataclass(frozen=True, kw_only=True)
class ModelSettings(SharedSettings):
    """One model's settings: those of spark_model, or of an entry of spark_models."""

    vllm_version: str
    extra_packages: list[str]
    model: str
    model_revision: str
    draft_model: str | None
    model_files: dict[str, Any]
    recipe: str | None
    recipe_defaults: dict[str, Any]
    runtime: str
    image: str | None
    executor: str
    vllm_args: dict[str, Any]
    env: dict[str, str | None]  # what all hosts share; see `on`
    nodes_per_replica: int | None
    known_answer: dict[str, str]
    name: str = ""  # empty for spark_model
    own_nodes: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    adapters: Mapping[str, str] = field(default_factory=dict)
    serves: bool = True  # in this run. A model on request does while it is loaded.
    on_request: bool = False
    idle_minutes: float | None = None
    resting: tuple[str, ...] = ()  # the nodes that share a replica with a lent node
    names_executor: bool = False  # the inventory names an executor, so a recipe's is ignored
    # These are filled in from the files and presets that the variables name.
    preset: str | None = None
    has_presets_share: bool = False  # the memory share in `vllm_args` comes from the preset, not the owner
    scripts: tuple[Json, ...] = ()  # a recipe's mods and hooks: `name`, `command` and `files`, by path in base64
    diffs: tuple[Json, ...] = ()  # `name` and `text` of each patch

    @property
    def may_serve(self) -> bool:
        return self.serves or self.on_request

    @property
    def is_resident(self) -> bool:
        """Tell whether the model serves whatever is requested."""
        return self.serves and not self.on_request

    @property
    def all_members(self) -> list[str]:
        """Return the nodes that the inventory gives the model."""
        return [name for name in self.all_names if name in self.own_nodes or not self.own_nodes]

    @property
    def members(self) -> list[str]:
        """Return those of the model's nodes that can run it now."""
        return [name for name in self.all_members if name in self.workers and name not in self.resting]

    @property
    def replica_size(self) -> int:
        return min(self.nodes_per_replica or MAX_NODES, len(self.all_members))

    def on(self, name: str) -> ModelSettings:
        """Return the settings with a host's own variables in `env`."""
        return replace(self, env={**self.env, **own}) if (own := self.node(name).env) else self


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    """The whole cluster's settings."""

    models: tuple[ModelSettings, ...]  # at least one
    defaults: ModelSettings  # what the variables say outside of spark_models
    entries: dict[str, Any] | None  # spark_models, as it is written
    serve: list[str] | None
    only: list[str]
    use: list[str] | None
    as_of: float | None
    given: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False, compare=False)  # by host
    sources: Sequence[str] = field(default=(), compare=False)  # the inventory's files and folders
    choice_file: str | None = None  # a serving.txt of release 0.1, which the cluster takes over
    memory: Memory = Memory()

    @property
    def chosen(self) -> list[ModelSettings]:
        """Return the models that this run acts on: those of spark_only, or all."""
        return [model for model in self.models if self.is_about(model.name)]

    def everywhere(self, **values: Any) -> Settings:
        """Return the settings with other values for fields that all models share."""
        views = tuple(replace(view, **values) for view in self.models)
        return replace(self, models=views, defaults=replace(self.defaults, **values), **values)

    def is_about(self, model: str) -> bool:
        return model in self.only or not self.only

    def of(self, name: str) -> ModelSettings:
        """Return a model's settings, or the defaults for a model that the inventory does not name."""
        return next((model for model in self.models if model.name == name), self.defaults)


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
    return tuple(node for _, node in sorted(nodes.items()))


def check_size(hosts: Sized) -> None:
    """Refuse a group with no hosts or too many, before anything else about them is checked."""
    if not hosts:
        raise Refusal(
            f"The inventory has no hosts in the group '{GROUP}'. Check the path after -i, and compare the file with "
            "inventories/spark-pair/hosts.yml."
        )
    if len(hosts) > MAX_NODES:
        raise Refusal(f"The group '{GROUP}' has {len(hosts)} hosts; a cluster has at most {MAX_NODES}.")


def _unknown(name: str, with_hint: bool) -> str:
    if not with_hint:
        return f"{name} is not a variable of gb10.cluster."
    known = {entry.removeprefix("spark_"): entry for entry in variables.declared()}
    typed = name.lower().removeprefix("spark_")
    close = difflib.get_close_matches(typed, known, 1, 0.6) or [entry for entry in known if typed in entry][:1]
    hint = f"Did you mean {known[close[0]]}?" if close else "docs/reference/variables.md lists those that exist."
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


def _by_host(name: str, hosts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    values = {}
    for host, given in sorted(hosts.items()):
        try:
            values[host] = setting_rules.tidy(name, variables.convert(name, given.get(name)))
        except ValueError as error:
            alone = any(other.get(name) != given.get(name) for other in hosts.values())
            raise ValueError(f"{host}: " * alone + str(error)) from None
    return values


def load(hosts: Mapping[str, Mapping[str, Any]]) -> Settings:
    """Check each host's `spark_` variables and `ansible_host`. All problems are reported together."""
    check_size(hosts)
    problems: list[str] = []
    nodes = _nodes(hosts, problems)
    given = {name for entries in hosts.values() for name in entries if name.lower().startswith("spark_")}
    unknown = sorted(given - variables.declared().keys())
    problems += [_unknown(name, place < MAX_PROBLEMS) for place, name in enumerate(unknown)]
    values: dict[str, Any] = {}
    for name in sorted(variables.declared().keys() - {"spark_node"}):
        try:
            values[name.removeprefix("spark_")] = (_by_host if name in PER_HOST else _shared)(name, hosts)
        except ValueError as error:
            problems.append(str(error))
    if values.get("models") is not None:
        problems += [
            f"spark_models and {name} are both set. Make the latter an entry of spark_models, or remove one of them."
            for name in ("spark_model", "spark_recipe")
            if any(entries.get(name) not in (None, "") for entries in hosts.values())
        ]
    if problems:
        raise Refusal(*problems)
    envs, limits = values.pop("env"), values.pop("gpu_clock_limit")
    shared = {
        key: value
        for key, value in envs[nodes[0].name].items()
        if all((key, value) in env.items() for env in envs.values())
    }
    own = {host: {key: value for key, value in env.items() if key not in shared} for host, env in envs.items()}
    nodes = tuple(replace(node, env=own[node.name], gpu_clock_limit=limits[node.name]) for node in nodes)
    names_executor = any(entries.get("spark_executor") for entries in hosts.values())
    values |= {"nodes": nodes, "env": shared, "names_executor": names_executor, "entries": values.pop("models")}

    def fields_of(kind: type) -> dict[str, Any]:
        return {each.name: values[each.name] for each in fields(kind) if each.name in values}

    defaults = ModelSettings(**fields_of(ModelSettings))
    return Settings(**fields_of(Settings), models=(defaults,), defaults=defaults, given=hosts)


def conflicts(settings: ModelSettings) -> Iterator[Finding]:
    """Yield a failure for each combination of values that is not allowed."""
    count, size = len(settings.all_members), settings.nodes_per_replica
    if size and count % size:
        sizes = ", ".join(str(each) for each in range(1, count + 1) if not count % each)
        message = f"spark_nodes_per_replica is {size}, and {count} nodes do not divide into groups of {size}."
        yield Finding("replicas", "fail", message, f"Use one of {sizes}, or change the number of nodes.")


def port_clashes(settings: Settings, numbers: Collection[int] = (0,)) -> Iterator[Finding]:
    """Yield a failure for each two settings that name the same port. The head may listen on all of them."""
    firsts = {"engine": settings.engine_port, "ray": settings.ray_port}
    firsts |= {"watchdog": settings.watchdog_port} if settings.watchdog else {}
    ports = [("api", settings.api_port), *((name, slots.port(firsts[name], n)) for name in firsts for n in {*numbers})]
    further = " Each further model takes the ports that are 10 higher." * any(numbers)
    for (one, port), (other, same) in itertools.combinations(ports, 2):
        if port == same:
            message = f"spark_{one}_port and spark_{other}_port are both {port}.{further}"
            yield Finding("ports", "fail", message, "Give each a port of its own.")
    for name in {name for name, port in ports if port > 65535}:
        yield Finding("ports", "fail", f"spark_{name}_port leaves no room above it.{further}", "Lower it.")


def without_removed_node(settings: Settings) -> Settings:
    """Return the settings without the node that remove_node.yml removes. Call it before spark_models is read."""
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
    return settings.everywhere(nodes=tuple(node for node in settings.nodes if node.name != settings.remove))


def refuse_placeholders(settings: Settings) -> None:
    found = [node for node in settings.nodes if node.host.lower().rstrip(".").endswith(_PLACEHOLDERS)]
    if found:
        raise Refusal(
            f"{', '.join(f'{node.name} ({node.host})' for node in found)}: the inventory still has the sample's "
            "placeholder. Set ansible_host to the name or address at which you reach each Spark over SSH."
        )


def require_named_node(settings: Settings, playbook: str | None) -> None:
    """Refuse lend.yml or reclaim.yml without its node, and spark_lend in any other playbook."""
    if playbook and not getattr(settings, playbook):
        raise Refusal(
            f"Say which node to {playbook}: -e spark_{playbook}=NODE, with one of {', '.join(settings.names)}."
        )
    if settings.lend and playbook != "lend":
        raise Refusal(f"spark_lend is '{settings.lend}', and only lend.yml lends a node. Run that, or leave it out.")
