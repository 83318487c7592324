"""The metrics service's settings, and what one node tells another."""

from typing import NotRequired, TypedDict

from .json_values import Json


class Panel(TypedDict):
    title: str
    unit: str
    query: str  # $window stands for the span of a rate
    legend: list[str]  # labels


class Settings(TypedDict):
    node: str
    port: int
    nodes: dict[str, str]  # each node's control address, the head's first
    halves: list[str]  # this node's fabric interfaces
    models: dict[str, str]  # names, by slot
    keys: list[str]  # names; none on a node without a gateway
    monitoring: bool
    panels: list[Panel]


class Half(TypedDict):
    is_up: bool
    bytes: list[int]  # sent and received, without RDMA's
    roce_bytes: list[int]
    roce_errors: dict[str, int]


class LeadReport(TypedDict):
    """A replica, as its lead sees it."""

    nodes: list[str]
    release: str
    deployed: float | None
    is_enabled: bool
    watchdog: Json | None  # its status, if that is current


class Reading(TypedDict):
    booted: float
    is_new: bool  # it has only just booted
    has_run: bool  # a run is working on this node
    is_changing: bool
    memory: dict[str, int]
    pressure: dict[str, float]  # seconds, for "some" and "full"
    gpu: dict[str, float] | None
    clock_limit: int | None
    disks: dict[str, list[int]]  # the free and all bytes, by mount point
    halves: dict[str, Half]
    led: dict[str, LeadReport]  # by slot
    routes: dict[str, dict[str, Json]]  # by slot and lead, as `routing.replicas` gives them
    certificate_ends: float | None
    requests: list[tuple[str, str, str, int]]  # key, model, status and count
    tokens: NotRequired[list[tuple[str, str, str, int]]]  # key, model, kind and count


class Replica(TypedDict):
    model: str
    node: str  # the lead
    state: str
    detail: str
    led: LeadReport | None
