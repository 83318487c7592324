"""Derive the ids of a release, its lock and its NCCL build from their inputs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ....module_utils._node.base import lockfile
from ....module_utils._node.base.process import redact
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.json_values import Json, digest
from ..config import variables
from ..config.findings import Finding
from ..config.lock_files import Locks
from ..config.settings import ModelSettings, SharedSettings
from . import host_checks, source_plan
from .host_checks import cuda_version

_GENCODE = "-gencode=arch=compute_121,code=sm_121"
_KNOWN_COMMITS = {"v2.30.7-1": "73cf112295c33aee2b895f329f592f2a9b4b0f97"}
_RAY = "ray>=2.52"  # the first with token authentication
# Newer compiler wheels make PTX that the node's driver cannot load.
_COMPILER_WHEELS = ("nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-nvvm", "nvidia-cuda-cccl")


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


def _without_login(url: str) -> str:
    """Remove the login from a URL, so that a new password does not make a new release."""
    return re.sub(r"(?<=://)[^/\s]+@", "", url)


def _nccl(settings: SharedSettings, head: Facts) -> Nccl:
    archive = settings.nccl_archive
    if archive:
        checksum = settings.nccl_archive_sha256 or head["sources"]["nccl_archive_sha256"]
        origin: Json = {"ref": None, "commit": None, "sha256": checksum}
        source_id = digest(checksum or _without_login(archive))
    else:
        upstream = settings.nccl_repo == variables.declared()["spark_nccl_repo"]["default"]
        commit = _KNOWN_COMMITS.get(settings.nccl_ref) if upstream else None
        origin = {"ref": settings.nccl_ref, "commit": commit, "sha256": None}
        source_id = digest([_without_login(settings.nccl_repo), settings.nccl_ref])
    make_args = {"NVCC_GENCODE": _GENCODE, **settings.nccl_make_args}
    label = "archive" if archive else re.sub(r"[^\w.-]", "-", settings.nccl_ref)[:20]
    toolchain = [cuda_version(head["host"]), head["host"]["arch"]]
    return Nccl(f"{label}-{digest([source_id, make_args, toolchain])}", f"nccl-{source_id}", origin, make_args)


def name(settings: ModelSettings, head: Facts, locks: Locks) -> Release:
    version, host = settings.vllm_version, head["host"]
    shipped = locks.shipped.get(f"vllm-{version}-{host['arch']}-py{host['python']}.txt")
    indexes = [_without_login(url) for url in settings.package_extra_indexes]
    changes = [settings.extra_packages, settings.package_overrides, indexes]
    sources = source_plan.builds(settings, host)
    changes += [[source["id"] for source in sources]] if sources else []
    lock = locks.owners or (None if any(changes) else shipped)
    target = host_checks.gpu_target(settings, host)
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


def nccl_version(settings: ModelSettings, release: Release) -> str | None:
    """Return the release's NCCL version, or None if the inputs do not determine it."""
    if release.nccl:
        return None if settings.nccl_archive else settings.nccl_ref
    return lockfile.nccl_pin(release.lock or "")


def findings(settings: ModelSettings, release: Release) -> Iterator[Finding]:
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
