"""What the planner asks of each job on a node, and the status that a job reports."""

from typing import Any, Literal, NotRequired, TypedDict

from .json_values import Json


class Peer(TypedDict):
    node: str
    addresses: list[str]


class Folder(TypedDict):
    kind: str  # a key of `paths.ARTIFACTS`
    id: str
    digest: NotRequired[str | None]  # known once any node has the folder


_From = TypedDict("_From", {"from": Peer | None})


class FolderStep(Folder, _From):
    """A folder, and the peer to copy it from. Without a peer, the node has the folder or makes it."""


class ModelJob(TypedDict):
    model: FolderStep
    description: Json | None  # as `model_source.describe` gives it; None on a node that only copies
    caches: NotRequired[list[str]]
    lenders: NotRequired[list[Peer]]  # peers that may have files in their caches, or can reach a peer that has
    only_lends: NotRequired[bool]  # the node itself does not need the model
    is_offline: NotRequired[bool]  # the description is from a cache, since the Hub gave none


class StoreJob(TypedDict):
    path: str | None  # None for the default place
    caches: list[str]


class NcclJob(TypedDict):
    build: FolderStep
    source: FolderStep | None  # None if the build is copied
    origin: Json
    make_args: dict[str, str]
    cuda_home: str
    jobs: int | None


class NcclBuild(Folder):
    source: Folder


class PackagesJob(TypedDict):
    id: str
    packages: FolderStep
    install: bool
    nccl: NcclBuild | None
    amend: Json
    # Only on the node that downloads:
    tools: NotRequired[str]
    lock: NotRequired[str | None]
    resolve: NotRequired[Json | None]  # None if there is a lock


class ImageJob(TypedDict):
    id: str
    image: FolderStep
    install: bool
    ray: bool
    # Only on the node that makes the image:
    origin: NotRequired[Json]
    pin: NotRequired[Json | None]
    amend: NotRequired[Json]
    scripts: NotRequired[list[Json]]
    login: NotRequired[str | None]


def release_job_type(spec: PackagesJob | ImageJob) -> type:
    return ImageJob if "image" in spec else PackagesJob


# By the job's name: "nccl", "release" or "model", and for a further release or model a dash and a slot.
StagingJobs = dict[str, Any]


def kind_of(job: str) -> str:
    return job.partition("-")[0]


class SystemJob(TypedDict):
    packages: list[str]
    lock_timeout: int


class UpdateJob(TypedDict):
    install: bool  # or only download
    firmware: bool
    needs_reboot: bool
    lock_timeout: int


class FabricChange(TypedDict):
    files: dict[str, str | None]  # None deletes a file
    addresses: dict[str, str]  # by interface, to wait for
    released: dict[str, str]
    confirm_timeout: int
    adopt: NotRequired[list[str]]  # interfaces to take over from the owner's files
    restore: NotRequired[bool]  # put the owner's files back
    undo_unit: NotRequired[str]  # added for the job


# Peers copy from a lender's caches once its stage is "gathered", and from the folder's origin once that is "filling".
OfferStage = Literal["gathering", "gathered", "filling"]


class Offer(TypedDict):
    """The verified files of a folder that has no receipt yet."""

    id: str
    stage: OfferStage
    total: int
    files: dict[str, Json]


class JobStatus(TypedDict, total=False):
    state: Literal["absent", "running", "done", "failed"]
    step: str
    error: str
    identity: str  # a digest of its inputs
    narrowed: dict[str, str] | None  # a digest of each input that still matters
    kills: int  # the kernel's count of out-of-memory kills when the job started
    offer: Offer | None
