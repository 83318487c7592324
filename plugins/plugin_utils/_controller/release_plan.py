"""Name a release, its lock and its NCCL build after their inputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._node import lockfile
from ...module_utils._node.facts import Facts
from ...module_utils._node.process import redact
from ...module_utils._node.store import Json, digest
from . import gate, source_plan, variables
from .findings import Finding, Refusal
from .host_checks import cuda_release
from .settings import Settings

_GENCODE = "-gencode=arch=compute_121,code=sm_121"
_KNOWN_COMMITS = {"v2.30.7-1": "73cf112295c33aee2b895f329f592f2a9b4b0f97"}
_RAY = "ray>=2.52"  # the first with token authentication
# Newer compiler wheels make PTX that the node's driver cannot load.
_COMPILER_WHEELS = ("nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-nvvm", "nvidia-cuda-cccl")


@dataclass(frozen=True)
class Locks:
    """The lock files on the controller. They are read before planning, which does no I/O."""

    shipped: Mapping[str, str]
    owners: str | None
    tools: str


@dataclass(frozen=True)
class Nccl:
    id: str
    source_id: str
    origin: Json
    make_args: Mapping[str, str]


@dataclass(frozen=True)
class Release:
    id: str
    packages_id: str
    lock: str | None  # None: the head resolves `resolve`, once
    resolve: Json
    nccl: Nccl | None
    amend: Json  # what is changed in the installed files, before the receipt


def read_locks(settings: Settings) -> Locks:
    roles = variables.COLLECTION / "roles"
    shipped = (roles / "vllm_env/files/locks").glob(f"vllm-{settings.vllm_version}-*.txt")
    try:
        owners = Path(settings.vllm_lock).expanduser().read_text("utf-8-sig") if settings.vllm_lock else None
    except (OSError, UnicodeError) as error:
        raise Refusal(f"spark_vllm_lock cannot be read on the controller: {error}") from None
    tools = (roles / "node_base/files/tools.txt").read_text("utf-8")
    return Locks({path.name: path.read_text("utf-8") for path in shipped}, owners, tools)


def _anonymous(url: str) -> str:
    """A new password for the same place is no new input."""
    return re.sub(r"(?<=://)[^/\s]+@", "", url)


def _nccl(settings: Settings, head: Facts) -> Nccl:
    archive = settings.nccl_archive
    if archive:
        checksum = settings.nccl_archive_sha256 or head["sources"]["nccl_archive_sha256"]
        origin: Json = {"ref": None, "commit": None, "sha256": checksum}
        source_id = digest(checksum or _anonymous(archive))
    else:
        upstream = settings.nccl_repo == variables.declared()["spark_nccl_repo"]["default"]
        commit = _KNOWN_COMMITS.get(settings.nccl_ref) if upstream else None
        origin = {"ref": settings.nccl_ref, "commit": commit, "sha256": None}
        source_id = digest([_anonymous(settings.nccl_repo), settings.nccl_ref])
    make_args = {"NVCC_GENCODE": _GENCODE, **settings.nccl_make_args}
    label = "archive" if archive else re.sub(r"[^\w.-]", "-", settings.nccl_ref)[:20]
    toolchain = [cuda_release(head["host"]), head["host"]["arch"]]
    return Nccl(f"{label}-{digest([source_id, make_args, toolchain])}", f"nccl-{source_id}", origin, make_args)


def name(settings: Settings, head: Facts, locks: Locks) -> Release:
    version, host = settings.vllm_version, head["host"]
    shipped = locks.shipped.get(f"vllm-{version}-{host['arch']}-py{host['python']}.txt")
    indexes = [_anonymous(url) for url in settings.package_extra_indexes]
    changes = [settings.extra_packages, settings.package_overrides, indexes]
    sources = source_plan.builds(settings, host)
    changes += [[source["id"] for source in sources]] if sources else []
    lock = locks.owners or (None if any(changes) else shipped)
    target = gate.target(settings, host)
    resolve = {
        "requirements": ["vllm" if settings.vllm_source else f"vllm=={version}", _RAY, *settings.extra_packages],
        "constraints": [f"{wheel}=={target['driver_cuda']}.*" for wheel in _COMPILER_WHEELS],
        "overrides": settings.package_overrides,
        "prefer": shipped or "",
        "sources": sources,
    }
    label = version.replace("+", "_")
    packages_id = f"{label}-{digest([lock or [version, changes], host['arch'], host['python']])}"
    nccl = _nccl(settings, head) if settings.nccl_source == "build" else None
    amend = {
        "diffs": list(settings.diffs),
        "fp8_fallback": settings.fp8_fallback,
        "target": target,
    }
    inputs = [packages_id, nccl and nccl.id, [diff["text"] for diff in settings.diffs], settings.fp8_fallback]
    return Release(f"{label}-{digest(inputs)}", packages_id, lock, resolve, nccl, amend)


def nccl_version(settings: Settings, release: Release) -> str | None:
    """The release's NCCL, if the inputs already tell."""
    if release.nccl:
        return None if settings.nccl_archive else settings.nccl_ref
    return lockfile.nccl_pin(release.lock or "")


def findings(settings: Settings, release: Release) -> Iterator[Finding]:
    yield from source_plan.findings(settings)
    archive = settings.nccl_archive if release.nccl else None
    if archive and archive.startswith("/") and release.nccl and not release.nccl.origin["sha256"]:
        message = f"spark_nccl_archive is {redact(archive)}, and there is no such file."
        yield Finding("nccl", "fail", message, "Put it on the head.", settings.head.name)
    if not release.lock:
        return
    pinned = lockfile.pins(release.lock).get("vllm", "no vllm")
    if settings.vllm_version not in (pinned, pinned.partition("+")[0]) or not lockfile.hashes(release.lock):
        message = f"spark_vllm_lock pins {pinned}; it must pin vllm=={settings.vllm_version} and have hashes."
        yield Finding("release", "fail", message, "Correct the lock or spark_vllm_version.")
    if release.nccl and not archive and (refusal := lockfile.nccl_too_old(settings.nccl_ref, release.lock)):
        yield Finding("nccl", "fail", refusal)
