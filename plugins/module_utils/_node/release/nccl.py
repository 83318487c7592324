"""The NCCL job: fetch the source once, then build it on this node (or take a peer's finished build)."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from ..base import memory_limit
from ..base.errors import NodeError
from ..base.jobs import Job, log_path
from ..base.observe_host import nvcc_version
from ..base.process import SYSTEM_PATH, run, stream
from ..base.store import file_sha256, read_text, remove
from ..schema import paths
from ..schema.job_specs import Folder, NcclJob
from ..schema.json_values import Json
from ..transfer import artifact, fetching, peer_copy
from ..transfer.download import download
from ..transfer.web import Client, split_login
from .source_build_tree import git_environment

LIBRARY = "lib/libnccl.so.2"
_ARCHIVE = "source.tar"
_MEMORY_PER_COMPILER = 2 * 2**30


def _clone(job: Job, origin: Json, target: Path) -> str:
    with tempfile.TemporaryDirectory(dir=target.parent) as clone:
        git = ["git", "-C", clone]
        run([*git, "init", "--quiet"])
        repo = job.downloads["nccl_repo"]
        env = git_environment(job, repo, Path(clone, ".git"))
        # The address may hold a password, so it stays out of the arguments.
        address, login = split_login(repo)
        env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "remote.origin.url", "GIT_CONFIG_VALUE_0": address}
        if login:
            env |= {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_1": "http.extraHeader"}
            env |= {"GIT_CONFIG_VALUE_1": f"Authorization: {login}"}
        fetching.stream(
            job,
            [repo],
            [*git, "fetch", "--depth=1", "origin", origin["ref"]],
            f"Could not fetch NCCL at '{origin['ref']}'. Check spark_nccl_ref and spark_nccl_repo.",
            env,
        )
        fetched, commit = run([*git, "rev-parse", "FETCH_HEAD", "FETCH_HEAD^{commit}"]).split()
        if origin["commit"] not in (None, fetched, commit):
            raise NodeError(
                f"NCCL's tag {origin['ref']} is now commit {commit}, not {origin['commit']}. If you trust the change, "
                "set spark_nccl_ref to the new commit."
            )
        run([*git, "archive", "--prefix=nccl/", f"--output={target}", commit])
    return commit


def _fetch_source(job: Job, step: Folder, origin: Json) -> None:
    job.step("fetching the source")
    folder = artifact.folder_of(step)
    remove(folder)
    folder.mkdir()
    target, location, commit = folder / _ARCHIVE, job.downloads["nccl_archive"], None
    if not location:
        commit = _clone(job, origin, target)
    elif location.startswith("/"):
        shutil.copyfile(location, target)
    else:
        download(Client(job.downloads["env"], retry_policy=job.retry_policy), location, target)
    if origin["sha256"] not in (None, file_sha256(target)):
        raise NodeError(f"The NCCL archive has SHA-256 {file_sha256(target)}, not {origin['sha256']}.")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        version = _version(_unpack(target, Path(scratch)))
    artifact.seal(folder, artifact.measure(folder, [_ARCHIVE]), {"version": version, "commit": commit})


def _unpack(archive: Path, into: Path) -> Path:
    try:
        run(["tar", "--extract", "--no-same-owner", "--file", archive, "--directory", into])
    except NodeError as error:
        raise NodeError(f"The NCCL source could not be unpacked; it has to be a tar archive. {error}") from None
    for root in (into, *sorted(into.iterdir())):
        if (root / "makefiles/version.mk").is_file():
            return root
    raise NodeError("The archive is not NCCL's source: it has no makefiles/version.mk.")


def _version(root: Path) -> str:
    parts = dict(re.findall(r"^NCCL_(\w+)\s*:?=\s*(\d+)", read_text(root / "makefiles/version.mk") or "", re.MULTILINE))
    return ".".join(parts.get(part, "0") for part in ("MAJOR", "MINOR", "PATCH"))


def _work_tree(folder: Path) -> Path:
    return folder.with_name(f".build-{folder.name}")


def _build(job: Job[NcclJob], source: Path, folder: Path) -> None:
    spec, compiled = job.spec, 0
    # Keep the tree after a failure so that make resumes, but not after a reboot: a power cut can corrupt object files.
    work = _work_tree(folder)
    boot = work / f"boot-{paths.BOOT_ID.read_text().strip()}"
    if not boot.exists():
        remove(work)
    (work / "source").mkdir(parents=True, exist_ok=True)
    boot.touch()
    root = _unpack(source / _ARCHIVE, work / "source")
    jobs = memory_limit.compilers(
        spec["jobs"] or os.cpu_count() or 1, memory_limit.staging_limit(), _MEMORY_PER_COMPILER
    )
    job.log(f"Building with {jobs} parallel jobs")

    def on_line(line: str) -> None:
        nonlocal compiled
        job.log(line)
        if line.startswith("Compiling"):
            compiled += 1
            job.step(f"building, {compiled} files so far")

    job.step("building")
    variables = [f"{name}={value}" for name, value in spec["make_args"].items()]
    stream(
        ["make", f"-j{jobs}", "src.build", f"CUDA_HOME={spec['cuda_home']}", f"BUILDDIR={work}/build", *variables],
        f"The NCCL build failed; all of its output is in {log_path(job.name)}.",
        on_line,
        {"PATH": f"{spec['cuda_home']}/bin:{SYSTEM_PATH}"},
        root,
    )
    if not (work / "build" / LIBRARY).exists():
        raise NodeError(f"The NCCL build ended without {LIBRARY}; see {log_path(job.name)}.")
    remove(folder)
    (folder / "lib").mkdir(parents=True)
    shutil.copy(work / "build" / LIBRARY, folder / LIBRARY)
    shutil.copytree(work / "build/include", folder / "include")
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    fetched = artifact.receipt(source) or {}
    meta = {
        **fetched["meta"],
        "source": fetched["digest"],
        "make_args": spec["make_args"],
        "nvcc": nvcc_version(spec["cuda_home"]),
        "gcc": run(["g++", "-dumpfullversion"]).strip(),
    }
    artifact.seal(folder, artifact.measure(folder, names), meta)
    remove(work)


def stage(job: Job[NcclJob]) -> None:
    build, source = job.spec["build"], job.spec["source"]
    if artifact.is_ready(build):  # an earlier run's job has finished it since this run read the facts
        return
    if build["from"]:
        peer_copy.copy(job, build)
        remove(_work_tree(artifact.folder_of(build)))
        return
    assert source is not None
    if not artifact.is_ready(source):
        if source["from"]:
            peer_copy.copy(job, source)
        else:
            _fetch_source(job, source, job.spec["origin"])
    job.narrow("build", "jobs")
    _build(job, artifact.folder_of(source), artifact.folder_of(build))
