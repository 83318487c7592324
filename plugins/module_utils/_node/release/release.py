"""The release job: install one lock and one NCCL build into a folder that is never changed again."""

import platform
import shutil
import sys
import time
from pathlib import Path

from .. import kernels
from ..base import jobs, lockfile
from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import attempt, complaint, stream
from ..base.store import exclusive, file_sha256, link, remove, sound, write_json
from ..drift import package_drift
from ..schema import paths
from ..schema.job_specs import NcclBuild, PackagesJob
from ..schema.json_values import Json
from ..transfer import artifact, peer_copy
from . import nccl, packages, post_install
from .release_folders import adopt_replacement, linked_in_any_slot, replacement

_MAPPED_NCCL = "import torch; print(*{m.split()[-1] for m in open('/proc/self/maps') if '/libnccl.so' in m})"


def differences(folder: Path, receipt: Json) -> list[str]:
    """List how a release has changed since its receipt was written."""
    venv, lock = folder / "venv", sound(folder / paths.PACKAGE_LOCK)
    if not (venv / "bin/python").exists() or not lock.is_file() or file_sha256(lock) != receipt["lock_sha256"]:
        return [f"{folder} has lost its Python or its lock."]
    sealed = artifact.sealed_at(folder)
    try:
        found = package_drift.inspect(venv, lock.read_text(), since_ns=sealed, replaced=receipt["replaced"])
    except NodeError as error:
        return [str(error)]
    return [difference["message"] for difference in found["differences"]]


def installed(version: str) -> dict[str, Json]:
    """Return the receipts of the releases of one vLLM version. The drift check takes a second for each."""
    receipts = {folder: artifact.receipt(folder) for folder in paths.RELEASES.glob(f"{version.replace('+', '_')}-*/")}
    return {
        folder.name: {**found, "drifted": bool(differences(folder, found)) or post_install.outdated(found)}
        for folder, found in receipts.items()
        if found and found["id"] == folder.name
    }


def _await_nccl(job: Job, build: NcclBuild, lock: str) -> Json:
    """Wait for the NCCL build and return its receipt. Refuse too old a version as soon as its source is here."""
    job.step("waiting for NCCL")
    while True:
        building = jobs.outcome("nccl")
        known = artifact.receipt(artifact.folder_of(build)) or artifact.receipt(artifact.folder_of(build["source"]))
        refusal = known and lockfile.nccl_too_old(known["meta"]["version"], lock)
        if refusal:
            raise NodeError(refusal)
        if known and artifact.is_ready(build):
            return artifact.receipt(artifact.folder_of(build)) or known
        if building["state"] != "running":
            raise NodeError(building.get("error") or f"{artifact.folder_of(build)} is missing. Run again.")
        time.sleep(0.3)


def _use_nccl(job: Job, venv: Path, library: Path) -> list[str]:
    """Link our NCCL build over the wheel's copy. torch finds that path by DT_RPATH, which beats LD_LIBRARY_PATH."""
    job.step("checking that torch loads the NCCL build")
    copies = list(venv.glob(f"lib/python*/site-packages/nvidia/nccl/{nccl.LIBRARY}"))
    for copy in copies:
        link(copy, library)
    loaded = attempt([venv / "bin/python", "-B", "-I", "-c", _MAPPED_NCCL], timeout=600)
    if loaded.returncode:
        raise NodeError(f"torch does not load with the NCCL build {library}:\n{complaint(loaded)}")
    if loaded.stdout.split() != [str(library.resolve())]:
        raise NodeError(
            f"torch maps {loaded.stdout.strip() or 'no NCCL at all'} instead of the build {library}. A CPU-only torch "
            "cannot serve on a Spark; for one with NCCL built in, set spark_nccl_source: wheel."
        )
    return [str(copy.relative_to(venv)) for copy in copies]


def _install(job: Job, source: Path, folder: Path) -> None:
    remove(folder)
    folder.mkdir()
    shutil.copy(source / paths.PACKAGE_LOCK, folder)
    # uv hard-links from a cache beside the venv. The cache is deleted afterwards, so no file stays shared.
    env = {"UV_NO_CONFIG": "1", "UV_OFFLINE": "1", "UV_CACHE_DIR": str(folder / "cache"), "UV_LINK_MODE": "hardlink"}
    uv, venv = source / "uv", folder / "venv"
    failure = "Could not install the release."
    job.step("installing")
    stream([uv, "venv", "--relocatable", "--no-project", f"--python={sys.executable}", venv], failure, job.log, env)
    options = ["--require-hashes", "--no-index", f"--find-links={source}/wheels", f"--python={venv}/bin/python"]
    stream([uv, "pip", "sync", *options, folder / paths.PACKAGE_LOCK], failure, job.log, env)
    remove(folder / "cache")


def _run_post_install(job: Job[PackagesJob], venv: Path) -> Json:
    wanted = post_install.with_probe_result(job.spec["id"], job.spec["amend"])
    target, report = wanted["target"], {}
    if wanted["fp8_fallback"] == "auto":
        job.step("checking the kernels")
        home = Path(target["cuda_home"])
        report = kernels.inspect([venv], target["capability"], target["driver_cuda"], platform.machine(), home)
    if wanted["diffs"]:
        job.step("applying the patches")
    amended = post_install.apply(next(venv.glob("lib/python*/site-packages")), wanted, report)
    for patch in amended["patches"]:
        job.log(post_install.describe(patch))
    return amended


def stage(job: Job[PackagesJob]) -> None:
    """Download or copy a release's wheels, and install them if the job asks for that."""
    spec = job.spec
    step, final = spec["packages"], paths.RELEASES / spec["id"]
    if not artifact.is_ready(step):
        if step["from"]:
            peer_copy.copy(job, step)
        else:
            with exclusive(paths.TOOLS):  # the releases of several models share uv, and source builds
                packages.download(job, step, final / paths.PACKAGE_LOCK)
    if not spec["install"]:
        return
    folder = replacement(final)
    try:
        _install(job, artifact.folder_of(step), folder)
        lock = (folder / paths.PACKAGE_LOCK).read_text()
        receipt: Json = {
            "id": spec["id"],
            "vllm": lockfile.pins(lock).get("vllm"),
            "packages": step["id"],
            "lock_sha256": file_sha256(folder / paths.PACKAGE_LOCK),
            "nccl": None,
            "replaced": [],
            "created": time.time(),
        }
        if spec["nccl"]:
            built = _await_nccl(job, spec["nccl"], lock)
            receipt["nccl"] = {"id": spec["nccl"]["id"], "version": built["meta"]["version"]}
            receipt["replaced"] = _use_nccl(job, folder / "venv", artifact.folder_of(spec["nccl"]) / nccl.LIBRARY)
        receipt["amended"] = _run_post_install(job, folder / "venv")
        attempt(["sync", "--file-system", folder], timeout=None)
        write_json(folder / paths.RECEIPT, receipt)
    except (NodeError, OSError):
        remove(folder)
        raise
    if final.name not in linked_in_any_slot("current"):
        adopt_replacement(final)
