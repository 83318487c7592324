"""Clone vLLM or Triton, read its requirements, and fix known faults in its source."""

import re
import tomllib
from pathlib import Path

from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.lockfile import name_of
from ..base.process import Command, attempt, run
from ..base.store import read_text
from ..schema.json_values import Json
from ..transfer import fetching

_TORCH_COMPANIONS = ("torchaudio", "torchcodec", "torchvision")
_SM100_ONLY = 'SCALED_MM_ARCHS "10.0f;11.0f"'
_WITH_SM120 = 'SCALED_MM_ARCHS "10.0f;11.0f;12.0f"'
_ARCH_LIST = re.compile(r'cuda_archs_loose_intersection\(\s*\w+\s+"([^"]*\df\b[^"]*)"')


def git_environment(job: Job, repo: str, work: Path) -> dict[str, str]:
    env = {**job.downloads["env"], "GIT_TERMINAL_PROMPT": "0"}
    if repo.startswith(("/", "file://")):
        # git lets root read another user's repository only if a global configuration file names it.
        env["GIT_CONFIG_GLOBAL"] = str(work / "trusted")
        local = Path(repo.removeprefix("file://")).resolve()
        for folder in (local, local / ".git"):
            run(["git", "config", "--global", "--add", "safe.directory", folder], env)
    return env


def tip(source: Json, env: dict[str, str]) -> str:
    """Return a value that changes when a branch or tag moves."""
    return attempt(["git", "ls-remote", source["repo"], source["ref"]], env).stdout


def clone(job: Job, source: Json, tree: Path, env: dict[str, str]) -> str:
    """Check the ref out and return its commit. History and tags are fetched too: vLLM takes its version from them."""
    ref, git = source["ref"], ["git", "-C", str(tree)]
    failure = f"Could not fetch '{ref}' from {source['repo']}. Check spark_{source['name']}_source."

    def fetch(command: Command) -> None:
        fetching.stream(job, [source["repo"]], command, failure, env)

    options = ["--no-local", "--no-checkout", "--filter=blob:none"]
    fetch(["git", "clone", *options, "--", source["repo"], tree])
    for name in (f"refs/remotes/origin/{ref}", ref):
        if commit := attempt([*git, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}"], env).stdout.strip():
            break
    else:  # such as pull/123/head
        fetch([*git, "fetch", "origin", ref])
        commit = run([*git, "rev-parse", "FETCH_HEAD^{commit}"]).strip()
    fetch([*git, "checkout", "--quiet", "--detach", commit])
    fetch([*git, "submodule", "update", "--init", "--recursive"])
    return commit


def project(tree: Path) -> Path:
    """Return the folder to build. Older trees of Triton have it one level down."""
    for marker in ("setup.py", "python/setup.py", "pyproject.toml"):
        if (tree / marker).is_file():
            return (tree / marker).parent
    raise NodeError("The source has no setup.py or pyproject.toml. Check its repo and ref.")


def _read_requirements(tree: Path, *names: str) -> list[str]:
    """Return the requirements in some files of `requirements/`, with their comments."""
    lines = [line.strip() for name in names for line in (read_text(tree / "requirements" / name) or "").splitlines()]
    return [line for line in lines if name_of(line)]


def _without_comment(line: str) -> str:
    return re.sub(r"\s+#.*", "", line)


def build_requirements(tree: Path) -> list[str]:
    try:
        declared = tomllib.loads(read_text(project(tree) / "pyproject.toml") or "").get("build-system", {})
    except tomllib.TOMLDecodeError as error:
        raise NodeError(f"The source's pyproject.toml cannot be read: {error}") from None
    listed = map(_without_comment, _read_requirements(tree, "build.txt", "build/cuda.txt"))
    return [line for line in (*declared.get("requires", ["setuptools"]), *listed) if name_of(line) != "torch"]


def torch_requirements(tree: Path, wanted: str | None) -> tuple[str, list[str]]:
    """Return the torch to build against, and the other requirements that use_existing_torch.py will remove.

    That script drops each line that mentions torch, even in a comment.
    """
    lines = [
        _without_comment(line) for line in _read_requirements(tree, "common.txt", "cuda.txt") if "torch" in line.lower()
    ]
    pinned = next((line for line in lines if name_of(line) == "torch"), "torch")
    others = [line for line in lines if name_of(line) != "torch"]
    if wanted and pinned.replace(" ", "") != f"torch=={wanted.partition('+')[0]}":
        others = [name_of(line) if name_of(line) in _TORCH_COMPANIONS else line for line in others]
    return (f"torch=={wanted}" if wanted else pinned), others


def with_sm100_kernels(cmake: str) -> str:
    """Return CMakeLists.txt edited so that a 12.x build compiles the SM100 kernels, if such a build calls them.

    Before 0.11.2, blocks whose list has 12.0f define ENABLE_CUTLASS_MOE_SM100, while the kernel behind it is only
    compiled for 10.0f and 11.0f, so the library has an undefined symbol. Later trees define it for those two alone.
    """
    archs: list[str] = []
    for line in cmake.splitlines():
        if found := _ARCH_LIST.search(line):
            archs = found[1].split(";")
        elif "-DENABLE_CUTLASS_MOE_SM100" in line and "12.0f" in archs:
            return cmake.replace(_SM100_ONLY, _WITH_SM120)
    return cmake


def mend_cmake(tree: Path) -> bool:
    path = tree / "CMakeLists.txt"
    before = "" if path.is_symlink() else read_text(path) or ""
    after = with_sm100_kernels(before)
    if after != before:
        path.write_text(after)
    return after != before
