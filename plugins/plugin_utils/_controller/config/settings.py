"""The typed settings of a cluster and of each of its models."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ....module_utils._node.schema import decisions
from ....module_utils._node.schema.decisions import Decisions
from ....module_utils._node.schema.json_values import Json
from . import variables
from .api_keys import ApiKey
from .findings import Finding

GROUP = "spark"
MAX_NODES = 16
PER_HOST = ("spark_env", "spark_gpu_clock_limit")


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
