"""From a git ref to a lock, with real git, uv and pip. The trees are pure Python, and the index is a folder."""

import getpass
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import (
    jobs,
    lockfile,
    memory_limit,
    store,
    systemd,
)
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.release import packages, source_build
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact

from lab.engines import archives

BACKEND = """
import os, pathlib, uuid
from archives import write_wheel

def build_wheel(folder, config_settings=None, metadata_directory=None):
    with open(os.environ["BUILDS"], "a") as builds:
        print({name!r}, os.environ["MAX_JOBS"], pathlib.Path("begun").exists(), file=builds)
    pathlib.Path("begun").touch()
    if os.environ.get("BREAK"):
        raise SystemExit("ops.cu(7): error: no such kernel" + "\\nnoise" * 40 + "\\nninja stopped")
    return write_wheel(pathlib.Path(folder), {name!r}, "1.0", {{"built.txt": uuid.uuid4().bytes}}).name
"""


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Head:
    def __init__(self, root):
        self.root = root
        self.offer("triton", "0.9")
        self.offer("vllm", "1.0", requires=["torch==2.0"])
        self.offer("extra", "1.0")
        self.offer("torchvision", "1.0", requires=["torch"])
        for version, cuda in (("1.0", None), ("2.0", "13.0"), ("3.0", "13.0")):
            module = f"class version: cuda = {cuda!r}".encode()
            self.offer("torch", version, {"torch.py": module}, ["triton==0.9"])

    def offer(self, name, version, files=None, requires=(), index="index"):
        folder = self.root / index / name
        folder.mkdir(parents=True, exist_ok=True)
        archives.write_wheel(folder, name, version, files or {}, requires)
        links = [f'<a href="{w.name}#sha256={store.file_sha256(w)}">{w.name}</a>' for w in folder.glob("*.whl")]
        (folder / "index.html").write_text("\n".join(links))

    def source(self, name, **changes):
        repo = self.root / f"{name}.src"
        (repo / "requirements").mkdir(parents=True)
        (repo / "requirements/cuda.txt").write_text("torch==2.0\ntorchvision==1.0\n")
        (repo / "archives.py").write_text(Path(archives.__file__).read_text())
        (repo / "backend.py").write_text(BACKEND.format(name=name))
        (repo / "pyproject.toml").write_text('[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]')
        for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "First"]):
            git(repo, *command)
        source = {"name": name, "id": f"{name}-1", "repo": str(repo), "ref": "main", "torch": None, "packages": []}
        return source | {"env": {"BUILDS": str(self.root / "builds")}, "cuda_home": "/cuda", "jobs": 16, **changes}

    def download(self, sources, name="a", requirements=("vllm",), prefer="", indexes=(), **env):
        resolve = {"requirements": requirements, "constraints": [], "overrides": [], "prefer": prefer}
        spec = {"lock": None, "resolve": {**resolve, "sources": sources}}
        extra = [(self.root / index).as_uri() for index in indexes]
        downloads = {"index": (self.root / "index").as_uri(), "extra_indexes": extra, "env": env}
        packages.download(jobs.Job("release", spec, downloads), {"kind": "packages", "id": name}, self.root / "none")
        folder = self.root / "packages" / name
        lock = (folder / paths.PACKAGE_LOCK).read_text()
        wheels = [entry["sha256"] for file, entry in artifact.receipt(folder)["files"].items() if file.endswith(".whl")]
        assert sorted(wheels) == sorted(lockfile.hashes(lock))
        return lock

    @property
    def builds(self):
        return (store.read_text(self.root / "builds") or "").splitlines()


@pytest.fixture
def head(tmp_path, monkeypatch):
    for kind in ("packages", "sources"):
        (tmp_path / kind).mkdir()
        monkeypatch.setitem(paths.ARTIFACTS, kind, tmp_path / kind)
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(paths, "LOGS", tmp_path)
    monkeypatch.setattr(paths, "STATUS", tmp_path)
    monkeypatch.setattr(paths, "USER", getpass.getuser())
    monkeypatch.setattr(source_build, "_unprivileged", list)
    monkeypatch.setattr(packages, "_tools", lambda job: Path(sys.executable).parent)
    monkeypatch.setattr(memory_limit, "staging_limit", lambda: 24 * 2**30)
    monkeypatch.setattr(systemd, "is_alive", lambda unit: False)
    return Head(tmp_path)


def test_both_are_built_once_and_locked_with_their_torch(head):
    sources = [head.source("triton"), head.source("vllm")]
    lock = head.download(sources, prefer=lockfile.entry("vllm", "1.0", "0" * 64))
    assert lockfile.pins(lock) == {"torch": "2.0", "torchvision": "1.0", "triton": "1.0", "vllm": "1.0"}
    assert {store.file_sha256(path) for path in head.root.glob("sources/*/*.whl")} < lockfile.hashes(lock)

    assert lockfile.hashes(lock) < lockfile.hashes(head.download(sources, "b", ["vllm", "extra"]))
    for name in "ab":
        packages.keep_only_lock(head.root / "packages" / name)
    assert head.download(sources) == lock
    assert head.builds == ["triton 7 False", "vllm 3 False"]


def test_triton_alone_replaces_the_pinned_one_and_a_lost_build_is_made_again(head):
    source = head.source("triton")
    source["ref"] = git(source["repo"], "rev-parse", "--short", "HEAD")
    first = head.download([source])
    assert lockfile.pins(first) == {"torch": "2.0", "triton": "1.0", "vllm": "1.0"}
    store.remove(head.root / "sources/triton-1")
    head.offer("vllm", "1.1", requires=["torch==2.0"])
    second = head.download([source])
    assert second != first
    assert lockfile.pins(second) == lockfile.pins(first)


def test_a_failed_build_shows_its_log_and_goes_on_unless_the_branch_moved(head):
    source = head.source("triton")
    for _ in range(2):
        with pytest.raises(NodeError, match=r"(?s)build of triton at 'main' failed.*ninja stopped.*no such kernel"):
            head.download([source], BREAK="1")
    git(source["repo"], "commit", "--allow-empty", "-m", "Mend")
    head.download([source])
    assert [build.split()[-1] for build in head.builds] == ["False", "True", "False"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"torch": "1.0"}, "torch 1.0 is CPU-only"), ({"ref": "mian"}, "Could not fetch 'mian'")],
)
def test_nothing_is_compiled_from_wrong_inputs(head, changes, reason):
    with pytest.raises(NodeError, match=reason):
        head.download([head.source("vllm", **changes)])
    assert not head.builds


@pytest.mark.parametrize("offered", [("0.7.3", "0.8.0"), ("0.8.0",)])
def test_prebuilt_kernels_from_extra_indexes_get_flashinfers_own_version(head, offered):
    head.offer("vllm", "2.0", requires=["flashinfer-python==0.7.3"])
    head.offer("flashinfer-python", "0.7.3")
    for version in offered:
        head.offer("flashinfer-cubin", version, index="whl")
        head.offer("flashinfer-jit-cache-sm120f", f"{version}+cu130", index="cu130")
        provider = [f"flashinfer-jit-cache-sm120f=={version}+cu130"]
        head.offer("flashinfer-jit-cache", f"{version}+cu130", requires=provider, index="cu130")
    wanted = {"requirements": ["vllm==2.0", "flashinfer-cubin", "flashinfer-jit-cache"], "indexes": ["whl", "cu130"]}
    if "0.7.3" in offered:
        pins = lockfile.pins(head.download([], **wanted))
        kernels = [pins[f"flashinfer-{name}"] for name in ("cubin", "jit-cache", "jit-cache-sm120f")]
        assert kernels == ["0.7.3", "0.7.3+cu130", "0.7.3+cu130"]
    else:
        with pytest.raises(NodeError, match=r"No set of wheels satisfies .*flashinfer-cubin==0\.7\.3"):
            head.download([], **wanted)
