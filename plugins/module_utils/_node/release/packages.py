"""Resolve a lock once and get its wheels. Only one node does this; the others copy the folder."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from ..base import lockfile, restored
from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import stream
from ..base.store import flush, read_text, remove, write_bytes
from ..schema import paths
from ..schema.job_specs import Folder, PackagesJob
from ..schema.json_values import Json, digest
from ..transfer import artifact, fetching
from . import source_build
from .source_build import Wheel

RESOLVED = "resolved.txt"
_MAX_PIP_PROCESSES, _WHEELS_PER_PIP_PROCESS = 8, 3
_PREBUILT_KERNELS = ("flashinfer-cubin", "flashinfer-jit-cache")


def _index_environment(downloads: Json) -> dict[str, str]:
    """Return the variables for pip and uv. Index URLs may hold passwords, which arguments would show."""
    env = {"UV_NO_CONFIG": "1", "UV_SYSTEM_CERTS": "1", "UV_NO_CACHE": "1", "UV_PYTHON_DOWNLOADS": "never"}
    env |= {"PIP_NO_CACHE_DIR": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_PROGRESS_BAR": "off"}
    if downloads["index"]:
        env |= {"UV_DEFAULT_INDEX": downloads["index"], "PIP_INDEX_URL": downloads["index"]}
    if downloads["extra_indexes"]:
        env |= dict.fromkeys(("UV_INDEX", "PIP_EXTRA_INDEX_URL"), " ".join(downloads["extra_indexes"]))
    # pip ignores a plain-HTTP index, such as a mirror on the LAN. The lock's hashes guard what comes from it.
    plain = [urlsplit(url) for url in (downloads["index"], *downloads["extra_indexes"]) if url]
    env["PIP_TRUSTED_HOST"] = " ".join(url.netloc.rpartition("@")[2] for url in plain if url.scheme == "http")
    if "SSL_CERT_FILE" in downloads["env"]:
        env["PIP_CERT"] = downloads["env"]["SSL_CERT_FILE"]
    return {**env, **downloads["env"]}


def _system_pip() -> Path:
    """Return the path of pip inside python3-venv's wheel. pip runs from there without being installed."""
    wheels = sorted(Path("/usr/share/python-wheels").glob("pip-*.whl"))
    if not wheels:
        raise NodeError("/usr/share/python-wheels has no pip. Reinstall the package python3-pip-whl.")
    return wheels[-1] / "pip"


def _tools(job: Job[PackagesJob]) -> Path:
    """Return the `bin` folder of a small environment with the pinned uv and pip."""
    folder = paths.TOOLS / digest([job.spec["tools"], sys.version_info[:2]])
    if not (folder / paths.PACKAGE_LOCK).exists():
        job.step("installing uv")
        remove(folder)
        stream([sys.executable, "-m", "venv", "--without-pip", folder], "Could not make a Python environment.", job.log)
        write_bytes(folder / "wanted.txt", job.spec["tools"].encode())
        fetching.stream(
            job,
            fetching.indexes(job),
            [
                folder / "bin/python",
                _system_pip(),
                "install",
                "--require-hashes",
                "--no-compile",
                "-r",
                folder / "wanted.txt",
            ],
            "Could not download uv. This node needs to reach the package index (spark_package_index).",
            _index_environment(job.downloads),
        )
        for path in filter(Path.is_file, folder.rglob("*")):
            flush(path)
        (folder / "wanted.txt").rename(folder / paths.PACKAGE_LOCK)
    return folder / "bin"


def _with_built_wheels(request: Json, built: Sequence[Wheel]) -> Json:
    """Return the request with our wheels in place of the index's, and with the torch that they were built against."""
    requirements, overrides = list(request["requirements"]), list(request["overrides"])
    for wheel in built:
        ours = f"{wheel.name} @ {wheel.path.as_uri()}"
        requirements += [ours, *wheel.requirements, *([f"torch=={wheel.torch}"] if wheel.torch else [])]
        if wheel.name == "triton":  # torch pins a different Triton version
            overrides.append(ours)
    return {**request, "requirements": requirements, "overrides": overrides}


def _pin_built_wheels(lock: str, built: Sequence[Wheel]) -> str:
    """Pin each built wheel in the lock to its version and only its own hash: the index may have the same version."""
    torch = lockfile.pins(lock).get("torch")
    for wheel in built:
        if wheel.torch not in (None, torch):
            raise NodeError(
                f"{wheel.name} was built against torch {wheel.torch}, and the indexes now give {torch}. Name the one "
                f"that you want as torch in spark_{wheel.name}_source."
            )
        lock = lockfile.without(lock, [wheel.name]) + lockfile.entry(wheel.name, wheel.version, wheel.sha256)
    return lock


def _compile(job: Job[PackagesJob], uv: Path, request: Json, prefer: str, suspects: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for file in ("requirements", "constraints", "overrides"):
            (scratch / file).write_text("".join(f"{line}\n" for line in request[file]))
        (scratch / "lock").write_text(prefer)  # uv keeps the versions in its output file
        options = ["--quiet", "--generate-hashes", "--only-binary=:all:", "--no-header", "--no-annotate"]
        files = ["requirements", "--constraints=constraints", "--overrides=overrides", "--output-file=lock"]
        fetching.stream(
            job,
            fetching.indexes(job),
            [uv, "pip", "compile", *options, f"--python={sys.executable}", *files],
            f"No set of wheels satisfies {', '.join(request['requirements'])}. Check {suspects} and "
            "spark_extra_packages.",
            _index_environment(job.downloads),
            scratch,
        )
        return (scratch / "lock").read_text()


def _matching_kernels(lock: str) -> list[str]:
    """Return pins that match the prebuilt kernels to FlashInfer's version, since it loads no other version."""
    pins = {name: version.partition("+")[0] for name, version in lockfile.pins(lock).items()}
    wanted = pins.get("flashinfer-python")
    return [f"{name}=={wanted}" for name in _PREBUILT_KERNELS if wanted and pins.get(name, wanted) != wanted]


def _resolve(job: Job[PackagesJob], uv: Path, built: Sequence[Wheel], earlier: str | None) -> str:
    job.step("resolving the lock")
    request = _with_built_wheels(job.spec["resolve"] or {}, built)
    suspects = ", ".join(f"spark_{wheel.name}_source" for wheel in built) or "spark_vllm_version"
    lock = _compile(job, uv, request, earlier or request["prefer"], suspects)
    if pins := _matching_kernels(lock):
        lock = _compile(job, uv, {**request, "requirements": [*request["requirements"], *pins]}, lock, suspects)
    return lockfile.HEADER + _pin_built_wheels(lock, built)


def _lock(job: Job[PackagesJob], uv: Path, earlier: str | None) -> tuple[str, list[Path]]:
    """Return the lock, and those of its wheels that no index has."""
    if job.spec["lock"]:
        return job.spec["lock"], []
    sources = (job.spec["resolve"] or {})["sources"]
    built = [source_build.wheel(job, source, uv, _index_environment(job.downloads)) for source in sources]
    # A wheel that was rebuilt, as on a new head, has another hash. Resolve again, keeping all other versions.
    if not earlier or not {wheel.sha256 for wheel in built} <= lockfile.hashes(earlier):
        earlier = _resolve(job, uv, built, earlier)
    return earlier, [wheel.path for wheel in built]


def _urls_to_versions(lock: str, wheels: list[str]) -> str:
    """Replace the lock's wheel URLs with versions, so that it installs with no network."""
    versions = {lockfile.canonical(wheel.split("-")[0]): wheel.split("-")[1] for wheel in wheels}
    return re.sub(
        r"^([\w.-]+)(?:\[[^\]]*\])? @ \S+",
        lambda found: f"{found[1]}=={versions[lockfile.canonical(found[1])]}",
        lock,
        flags=re.MULTILINE,
    )


def _fetch_wheels(job: Job[PackagesJob], pip: Path, lock: str, wheels: Path) -> None:
    """Download a lock's wheels with several pip processes, since each downloads one wheel at a time."""
    scratch = wheels.with_name(".download")
    remove(scratch)
    scratch.mkdir()

    def fetch(number: int, part: str) -> None:
        write_bytes(wanted := scratch / f"{number}.txt", part.encode(), 0o600)
        fetching.stream(
            job,
            fetching.indexes(job),
            [pip, "download", "--require-hashes", "--no-deps", "--only-binary=:all:", f"--dest={wheels}", "-r", wanted],
            "Could not download the lock's wheels.",
            {**_index_environment(job.downloads), "TMPDIR": str(scratch)},
        )

    parts = lockfile.divided(lock, min(_MAX_PIP_PROCESSES, 1 + len(lockfile.pins(lock)) // _WHEELS_PER_PIP_PROCESS))
    with job.filling("downloading wheels", wheels.parent), ThreadPoolExecutor(_MAX_PIP_PROCESSES) as pool:
        list(pool.map(fetch, range(len(parts)), parts))
    remove(scratch)


def download(job: Job[PackagesJob], step: Folder, installed_lock: Path) -> None:
    """Fill the folder of `step` with a lock, its wheels and uv. A lock that exists is never resolved again."""
    folder, tools = artifact.folder_of(step), _tools(job)
    artifact.unseal(folder)
    earlier = read_text(folder / RESOLVED) or read_text(installed_lock) or restored.read("locks").get(step["id"])
    lock, built = _lock(job, tools / "uv", earlier)
    write_bytes(folder / RESOLVED, lock.encode(), 0o600)
    wheels = folder / "wheels"
    wheels.mkdir(exist_ok=True)
    wanted = lockfile.hashes(lock)
    for checksum, path in artifact.known_files(folder.parent).items():
        if checksum in wanted:
            with contextlib.suppress(OSError):
                os.link(path, wheels / path.name)
    ours = [path.name.split("-")[0] for path in built]
    for name, path in zip(ours, built, strict=True):
        for other in wheels.glob(f"{name}-*.whl"):
            other.unlink()
        shutil.copyfile(path, wheels / path.name)
    _fetch_wheels(job, tools / "pip", lockfile.without(lock, ours), wheels)
    names = sorted(path.name for path in wheels.glob("*.whl"))
    lock = _urls_to_versions(lock, names)
    write_bytes(folder / paths.PACKAGE_LOCK, lock.encode())
    remove(folder / "uv")
    shutil.copy(tools / "uv", folder / "uv")
    files = artifact.measure(folder, [paths.PACKAGE_LOCK, "uv", *(f"wheels/{name}" for name in names)])
    artifact.seal(folder, files, {"lock_sha256": files[paths.PACKAGE_LOCK]["sha256"]})


def keep_only_lock(folder: Path) -> None:
    """Delete the wheels and uv but keep the lock, so that a later download gets the same wheels."""
    if not folder.is_dir():
        return
    artifact.unseal(folder)
    if (folder / paths.PACKAGE_LOCK).exists() and not (folder / RESOLVED).exists():
        (folder / paths.PACKAGE_LOCK).rename(folder / RESOLVED)
    for name in ("wheels", "uv"):
        remove(folder / name)
