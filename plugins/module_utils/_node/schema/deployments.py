"""The deployment: what a node's units run. The planner writes it, and each node stores it and a history of it.

`shapes.shape_of` derives the check for damage from these records, so a key that older files lack is NotRequired.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple, NotRequired, TypedDict

from . import paths
from .json_values import Json
from .shapes import UNCHECKED, shape_of

Variables = Annotated[dict[str, str], dict]
FAIR_OPTIONS = ("long-prefill-token-threshold", "scheduling-policy", "enable-prompt-tokens-details")  # of `derived`


class Needs(TypedDict):
    """What a unit waits for before its program starts."""

    addresses: list[str]
    ray_head: Annotated[str | None, UNCHECKED]
    ray_nodes: Annotated[list[str], UNCHECKED]
    memory: NotRequired[Annotated[float, UNCHECKED]]  # a fraction of the whole


class HasRuntime(TypedDict):
    release: str
    container: NotRequired[Annotated[dict[str, list[str]], UNCHECKED]]  # read it with `runtime_of`


class UnitSpec(HasRuntime):
    argv: list[str]
    env: Variables
    needs: Needs


class Rehearsal(HasRuntime):
    arguments: list[str]
    env: Variables


class RehearsalRequest(Rehearsal):
    owners_env: Variables


class ServedModel(TypedDict):
    name: str
    path: str
    served_as: str
    commit: str | None


class ModelLabel(TypedDict):
    """What every node knows of the model in a slot."""

    name: str
    number: int  # it decides the ports
    memory: float  # the fraction of each node's memory that the model takes
    on_request: NotRequired[bool]


class SlotPlan(TypedDict):
    """What a gateway knows of the model in a slot, beside its names."""

    places: int  # the sequences that one replica runs at once
    nodes: list[str]
    on_request: bool
    idle_minutes: float | None
    watchdog_port: int


class Outline(TypedDict):
    """A deployment without its units, which may hold secrets."""

    release: str
    version: str
    engine: str
    nodes: list[str]  # of the replica, its lead first
    cluster: list[str]
    addresses: dict[str, str]
    leads: bool
    model: ServedModel
    known_answer: Variables | None
    ray_head: str | None
    start_timeout: float
    image: NotRequired[Annotated[str | None, str]]  # read it with `origin_of`; None only in a refused plan
    public_env: NotRequired[list[str]]
    derived: NotRequired[Annotated[Json, dict]]  # the serve options that a running model is not restarted for


class Deployment(Outline):
    units: dict[str, UnitSpec]


@dataclass(frozen=True)
class StoredDeployment:
    document: Deployment  # on a node that runs nothing, it has only its empty `units`
    unit_files: dict[str, str]
    secret_env: Variables  # the owner's variables


class HistoryEntry(TypedDict):
    id: str
    generation: int
    bundle: Annotated[Json, shape_of(StoredDeployment)]
    time: NotRequired[Annotated[float, UNCHECKED]]
    speed: NotRequired[Annotated[float | None, UNCHECKED]]
    without: NotRequired[list[str]]  # as in `AcceptRequest`


class Toolchain(TypedDict, total=False):
    """The tools that a release was built with, where known. An image contains its own."""

    python: str
    nvcc: str | None


class HistorySummary(TypedDict):
    """A history entry without its secrets, compared with the present and the wanted deployment."""

    id: str
    generation: int
    document: Outline
    obstacle: str  # why it cannot run any more; empty if it can
    lacks: NotRequired[str | None]  # the release or the weights' folder, if its absence is the obstacle
    is_present: bool
    is_wanted: bool
    is_renewed: NotRequired[bool]
    built_with: NotRequired[Toolchain]
    without: NotRequired[list[str]]


class Venv(NamedTuple):
    python: Path


class Container(NamedTuple):
    arguments: list[str]  # those of `vllm serve` that may name files
    unset: list[str]  # variables of the image


def runtime_of(spec: HasRuntime) -> Venv | Container:
    """Return what a unit runs in: a venv or a container."""
    if "container" in spec:
        return Container(spec["container"]["arguments"], spec["container"]["unset"])
    return Venv(paths.RELEASES / spec["release"] / "venv/bin/python")


class FromPackages(NamedTuple):
    version: str


class FromImage(NamedTuple):
    name: str | None


def origin_of(document: Outline) -> FromPackages | FromImage:
    """Return what a deployment's release was made from: packages or an image."""
    return FromImage(document["image"]) if "image" in document else FromPackages(document["version"])
