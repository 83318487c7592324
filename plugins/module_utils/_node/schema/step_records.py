"""The request and the result of each step of a rollout. The controller and watchdogs of any release exchange them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, TypedDict, cast

from .deployments import Deployment, HistorySummary, Outline
from .json_values import Json


class NamedRelease(TypedDict):
    id: str
    version: str


@dataclass(frozen=True)
class Present:
    """The target is the deployment that the node has, and with `release` the same on that release."""

    release: NamedRelease | None = None


@dataclass(frozen=True)
class Recorded:
    """The target is a deployment in the node's history."""

    id: str


@dataclass(frozen=True)
class Planned:
    """The target is the plan's deployment, which is put into the request on its way to the node."""


Target = Present | Recorded | Planned


class TargetKeys(TypedDict, total=False):
    present: bool
    release: NamedRelease
    record: str
    planned: bool  # on the controller; the node gets the next two instead
    wanted: Deployment | None  # None on a node that the model does not use
    owners_env: dict[str, str]


def keys_of(target: Target | None) -> TargetKeys:
    if isinstance(target, Recorded):
        return {"record": target.id}
    if isinstance(target, Present):
        return {"present": True, "release": target.release} if target.release else {"present": True}
    return {"planned": True} if target else {}


def target_of(keys: TargetKeys) -> Target | None:
    if keys.get("present"):
        return Present(keys.get("release"))
    if keys.get("record"):
        return Recorded(keys["record"])
    return Planned() if keys.get("planned") or "wanted" in keys else None


class Watch(TypedDict):
    """From when on, and from which count on, a restart of each unit is a failure."""

    since: float
    restarts: dict[str, int]


class HasHistory(TypedDict):
    history: list[HistorySummary]


class Survey(HasHistory):
    """What a node has, compared with its target."""

    stale: list[str]  # the units that have to restart
    differs: bool
    document: Outline  # empty on a node without a deployment
    running: bool
    watch: Watch
    attempt: str | None
    noted: bool
    arrived: str | None
    gateway: dict[str, Json]  # as `routing.replicas` gives it
    gateway_node: NotRequired[str]  # its control address, if it is one of several gateways


class Demands(TypedDict):
    compare_with: str | None  # the id of the history entry whose speed has to be kept
    margin: int
    warm: NotRequired[bool]  # no client waits for this replica, so there is time to warm it up


class UnitsRequest(TypedDict):
    units: list[str]


class StopRequest(UnitsRequest):
    every_model: NotRequired[bool]


class SurveyRequest(UnitsRequest, TargetKeys):
    pass


class BaselineRequest(TypedDict):
    record: str


class DrainRequest(TypedDict):
    replicas: list[str]
    timeout: int
    since: NotRequired[float]


class StartRequest(UnitsRequest):
    change: str | None


class SwitchRequest(StartRequest, TargetKeys):
    restart: bool
    intent: str | None


class ProveRequest(UnitsRequest):
    watch: Watch
    demands: Demands | None
    # Added to each call:
    ready: NotRequired[list[str]]
    compiled_ago: NotRequired[float | None]
    course: NotRequired[Json]  # the fields of `readiness.Course`


class AdmitRequest(TypedDict):
    add: dict[str, str]
    drop: list[str]


class AcceptRequest(TypedDict):
    id: str
    generation: int
    base: str | None
    prune: bool
    keep: NotRequired[list[str]]  # the releases of other models, which may not have run yet
    speed: NotRequired[float | None]  # added after the proof


NoteState = Literal["open", "ended", "gave_up"]


@dataclass(frozen=True, kw_only=True)
class Note:
    """The request of the step `announce`, which each node stores. See `change_note`."""

    id: str
    intent: str
    head: str
    addresses: dict[str, list[str]]  # where each node's watchdog may be reached, before or after the change
    accept: Annotated[AcceptRequest, dict] | None  # None if a role has changed only some of the units
    state: NoteState = "open"
    drain_timeout: int
    margin: int | None
    arrived: bool = False  # this node has the whole deployment that the run wanted
    stopped: bool = False  # the owner has stopped the cluster since
    detail: str = ""  # on the head: what its watchdog does about the change, or did


class Requests(TypedDict, total=False):
    """For each step, the request of each node that takes it."""

    survey: dict[str, SurveyRequest]
    announce: dict[str, Json]  # the fields of `Note`
    baseline: dict[str, BaselineRequest]
    drain: dict[str, DrainRequest]
    drained_baseline: dict[str, BaselineRequest]
    stop: dict[str, StopRequest]
    switch: dict[str, SwitchRequest]
    start: dict[str, StartRequest]
    prove: dict[str, ProveRequest]
    admit: dict[str, AdmitRequest]
    accept: dict[str, AcceptRequest]
    settle: dict[str, Json]
    note_gate: dict[str, Json]
    close: dict[str, Json]  # only for a stop; otherwise it follows from how the rollout has ended


class Batch(Requests):
    nodes: list[str]
    restart: bool
    fabric: bool


def requests_for(step: str, requests: Requests) -> Mapping[str, Json]:
    """Return each node's request in a step, as JSON to send."""
    return cast(Mapping[str, Json], requests.get(step, {}))


class Result(TypedDict, total=False):
    changed: bool
    finished: bool  # if False, the step is called again with `next` added to its request
    next: Json
    progress: str
    warning: str


class SurveyResult(Result, total=False):
    survey: Survey
    diff: list[Json]


class DrainResult(Result, total=False):
    cut: int  # requests that outlasted the timeout


class StartResult(Result, total=False):
    watch: Watch


class Compiled(TypedDict):
    ago: float
    nodes: list[str]


class ProveResult(Result, total=False):
    kind: str
    speed: float
    old_speed: float | None
    compiled: Compiled


class AdmitResult(Result, total=False):
    paused: float | None
    covered: bool  # other replicas took the requests meanwhile


class AcceptResult(Result, total=False):
    pruned: list[str]


class Outcome(SurveyResult, DrainResult, StartResult, ProveResult, AdmitResult, AcceptResult, total=False):
    """The result of any step, or its failure."""

    error: str
    lost: bool  # the node has stopped answering


class Entry(TypedDict):
    """One node's outcome of one step, as the controller keeps it."""

    leg: str
    batch: int | None
    step: str
    node: str
    result: Outcome
    time: float


class Decisions(TypedDict, total=False):
    """What the controller has decided so far in a rollout."""

    leg: Literal["forward", "back"]
    model: str  # empty for spark_model
    slot: str
    units: list[str]
    target: TargetKeys | None
    intent: str
    lock_timeout: int
    once: Requests  # the steps outside the batches
    batches: list[Batch]
    forward_batches: list[Batch]
    change: str | None
    noted: list[str]
    base: str | None
    before: Outline | None
    after: Outline
    groups: dict[str, list[str]]
    changes: bool
    staging: bool
    obstacles: list[str]
