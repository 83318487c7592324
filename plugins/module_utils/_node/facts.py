"""The shape of what a node reports. The plan is a function of the inventory and these."""

from __future__ import annotations

from typing import NotRequired, TypedDict

from .store import Json


class Gpu(TypedDict):
    name: str
    capability: str
    driver: str
    cuda: str


class Disk(TypedDict):
    mount: str
    free: int


class Host(TypedDict):
    boot_id: str
    arch: str
    os: str
    debian_like: bool
    kernel: str
    python: str
    gpu: Gpu | None
    gpu_error: str
    nvcc: str | None
    memory_total: int
    memory_available: int
    memory_holders: str  # the largest, in words
    clock_limit: int | None  # in MHz, if a unit caps the GPU's clock
    disks: dict[str, Disk]
    missing_packages: list[str]
    foreign_user: bool


class Interface(TypedDict):
    up: bool
    carrier: bool
    mtu: int
    addresses: list[str]
    rdma: str | None


class Route(TypedDict):
    network: str
    interface: str


class Network(TypedDict):
    interfaces: dict[str, Interface]
    routes: list[Route]
    default_interfaces: list[str]
    ssh_address: str | None
    has_netplan: bool
    netplan: str | None
    sysctl: str | None
    netplan_unconfirmed: bool
    foreign: dict[str, list[str]]  # another's file -> the QSFP interfaces that it names
    stacked: dict[str, list[str]]  # a bond, bridge or VLAN -> the interfaces right below it
    foreign_engines: list[str]


class Stored(TypedDict):
    """A folder of ours. `digest` is None until it has a receipt; `intact` says that its files still match."""

    digest: str | None
    intact: bool
    size: int
    meta: Json


class State(TypedDict):
    artifacts: dict[str, dict[str, Stored]]
    releases: dict[str, Json]
    deployment: Json | None
    running: list[str]
    foreign_units: list[str]


class Sources(TypedDict):
    """What the head found out about things that the inventory only names."""

    model: Json | None
    model_error: str
    nccl_archive_sha256: str | None


class Facts(TypedDict):
    host: Host
    network: Network
    state: State
    sources: Sources
    docker: NotRequired[Json]  # only if the release is to be an image
    heard: dict[str, list[list[str]]]  # our interface -> the [node, interface] pairs that it hears
