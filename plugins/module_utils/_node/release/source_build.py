"""Build vLLM or Triton into a wheel, once. The wheel is kept permanently, because locks name its hash.

Root fetches the tree and installs wheels, which runs none of their code. The tree's code runs as the service's user.
"""

import os
import re
import shutil
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base import jobs, memory_limit, systemd
from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.process import SYSTEM_PATH, run, stream
from ..base.store import read_json, remove, write_json
from ..schema import paths
from ..schema.job_specs import Folder
from ..schema.json_values import Json
from ..transfer import artifact, fetching
from . import source_build_tree as trees

_MEMORY_PER_JOB = {"vllm": 6 * 2**30, "triton": 3 * 2**30}
_TORCH = "import importlib.metadata as m, torch; print(m.version('torch'), torch.version.cuda)"
_ERROR = re.compile(r"^FAILED: |^CMake Error|\berror\s*:")
_PREPARED = "prepared.json"


@dataclass(frozen=True)
class Wheel:
    name: str
    path: Path
    sha256: str
    torch: str | None  # the version that it was built against
    requirements: list[str]  # dependencies that its metadata omits

    @property
    def version(self) -> str:
        return self.path.name.split("-")[1]


def _unprivileged() -> list[str]:
    """Return the prefix that runs a command as our user, inside the job's memory limit and lifetime."""
    return ["setpriv", f"--reuid={paths.USER}", f"--regid={paths.USER}", "--clear-groups", "--no-new-privs", "--"]


def _environment(job: Job, source: Json, work: Path) -> dict[str, str]:
    cuda = source["cuda_home"]
    return {
        **job.downloads["env"],
        "PATH": f"{work}/venv/bin:{cuda}/bin:{SYSTEM_PATH}",
        "HOME": str(work / "home"),
        "TMPDIR": str(work / "home"),
        "CUDA_HOME": cuda,
        "GIT_TERMINAL_PROMPT": "0",
        "PYTHONUNBUFFERED": "1",
        **source["env"],
        **job.downloads.get("build_env", {}).get(source["name"], {}),
    }


def _installed_torch(python: Path, env: Mapping[str, str]) -> str:
    version, cuda = run([*_unprivileged(), python, "-I", "-c", _TORCH], env, timeout=600).split()[-2:]
    if not cuda.startswith("13."):
        raise NodeError(
            f"torch {version} is {'CPU-only' if cuda == 'None' else f'for CUDA {cuda}'}, and a Spark needs one for "
            "CUDA 13. Name one as torch in spark_vllm_source, and its index in spark_package_extra_indexes."
        )
    return version


def _use_existing_torch(job: Job, work: Path, env: Mapping[str, str]) -> None:
    tree, user = work / "tree", _unprivileged()
    for script in filter(Path.is_file, (tree / "use_existing_torch.py", tree / "tools/use_existing_torch.py")):
        stream([*user, work / "venv/bin/python", script], f"{script.name} failed.", job.log, env, tree)
    # setuptools-scm would take our edits for work on the next version.
    edited = run([*user, "git", "-C", tree, "diff", "--name-only", "-z"], env)
    run([*user, "git", "-C", tree, "update-index", "--assume-unchanged", "-z", "--stdin"], env, stdin=edited)


def _prepare(job: Job, source: Json, work: Path, uv: Path, index_env: Mapping[str, str]) -> Json:
    """Make the source tree and its build environment, or keep those of an unfinished build."""
    name, tree, python = source["name"], work / "tree", work / "venv/bin/python"
    work.mkdir(exist_ok=True)
    # After a power cut, the tree may hold corrupt object files that look up to date.
    state = [paths.BOOT_ID.read_text(), trees.tip(source, trees.git_environment(job, source["repo"], work))]
    if (earlier := read_json(work / _PREPARED)) and earlier["state"] == state:
        return earlier
    remove(work)
    (work / "home").mkdir(parents=True)
    job.step(f"fetching the source of {name}")
    commit = trees.clone(job, source, tree, trees.git_environment(job, source["repo"], work))
    prepared: Json = {"state": state, "commit": commit, "torch": None, "requirements": [], "cmake_edit": False}
    needs = [*trees.build_requirements(tree), *source["packages"]]
    if name == "vllm":
        torch, prepared["requirements"] = trees.torch_requirements(tree, source["torch"])
        needs.append(torch)
        prepared["cmake_edit"] = trees.mend_cmake(tree)
        if prepared["cmake_edit"]:
            job.log("Added 12.0f to SCALED_MM_ARCHS in CMakeLists.txt: this tree calls the SM100 kernels unguarded.")

    job.step(f"installing what the build of {name} needs")
    failure = f"Could not install what the build of {name} needs: {', '.join(needs)}. Check spark_{name}_source."
    install_env = {**index_env, "TMPDIR": str(work)}
    stream([uv, "venv", "--no-project", f"--python={sys.executable}", work / "venv"], failure, job.log, install_env)
    if needs:
        install = ["pip", "install", "--only-binary=:all:", f"--python={python}", "--"]
        fetching.stream(job, fetching.indexes(job), [uv, *install, *needs], failure, install_env)
    run(["chown", "--recursive", "--no-dereference", f"{paths.USER}:", tree, work / "home"], timeout=None)
    if name == "vllm":
        env = _environment(job, source, work)
        prepared["torch"] = _installed_torch(python, env)
        _use_existing_torch(job, work, env)
    write_json(work / _PREPARED, prepared)
    return prepared


def _compile(job: Job, source: Json, work: Path, uv: Path) -> Path:
    name, output = source["name"], work / "home/dist"
    while systemd.is_alive(jobs.unit("nccl")):  # the NCCL build was sized to use the same memory
        job.step("waiting for NCCL")
        time.sleep(1)
    count = memory_limit.compilers(
        source["jobs"] or os.cpu_count() or 1, memory_limit.staging_limit(), _MEMORY_PER_JOB[name]
    )
    job.log(f"Building {name} with {count} parallel jobs")
    job.step(f"building {name}")

    errors: list[str] = []  # the log ends in tracebacks, far below the compiler's errors

    def on_line(line: str) -> None:
        job.log(line)
        if len(errors) < 6 and _ERROR.search(line):
            errors.append(line[:400])
        if progress := re.match(r"\[(\d+)/(\d+)\]", line):  # ninja's progress counter
            job.step(f"building {name}, step {progress[1]} of {progress[2]}")

    remove(output)
    env = {**_environment(job, source, work), "UV_NO_CONFIG": "1", "UV_CACHE_DIR": str(work / "home/uv")}
    env |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS"), str(count))
    options = ["--wheel", "--no-build-isolation", f"--python={work}/venv/bin/python", f"--out-dir={output}"]
    failure = f"The build of {name} at '{source['ref']}' failed; all of its output is in {jobs.log_path(job.name)}."
    try:
        stream([*_unprivileged(), uv, "build", *options], failure, on_line, env, trees.project(work / "tree"))
    except NodeError as error:
        earlier = "".join(f"\n{line}" for line in errors if line not in str(error))
        raise NodeError(f"{error}\nEarlier errors:{earlier}" if earlier else str(error)) from None
    made = sorted(path for path in output.glob("*.whl") if not path.is_symlink())
    if [path.name.split("-")[0] for path in made] != [name]:
        found = ", ".join(path.name for path in made) or "nothing"
        raise NodeError(f"The build made {found} instead of a wheel of {name}. Check spark_{name}_source.")
    return made[0]


def wheel(job: Job, source: Json, uv: Path, index_env: Mapping[str, str]) -> Wheel:
    """Return the wheel for a source, building it unless this node already has it."""
    step = Folder(kind="sources", id=source["id"])
    folder = artifact.folder_of(step)
    if not artifact.is_ready(step):
        work = folder.with_name(f".build-{folder.name}")
        for abandoned in set(folder.parent.glob(f".build-{source['name']}-*")) - {work}:
            remove(abandoned)
        prepared = _prepare(job, source, work, uv, index_env)
        made = _compile(job, source, work, uv)
        remove(folder)
        folder.mkdir()
        shutil.copyfile(made, folder / made.name)
        meta = {key: prepared[key] for key in ("commit", "torch", "requirements", "cmake_edit")}
        meta |= {key: source[key] for key in ("repo", "ref")}
        artifact.seal(folder, artifact.measure(folder, [made.name]), meta)
        remove(work)
    receipt = artifact.receipt(folder) or {}
    ((file, entry),) = receipt["files"].items()
    meta = receipt["meta"]
    return Wheel(source["name"], folder / file, entry["sha256"], meta["torch"], meta["requirements"])
