"""A git repository shaped like vLLM's, which builds the fake engine with a real CUDA library."""

from pathlib import Path

from .downloads import pinned_wheels
from .fake.libraries import NATIVE
from .fake.wheels import PACKAGES, TORCH, serve_options
from .store import read_tree, run

VERSION = "0.33.1"
_OWN = Path(__file__).parent / "source-tree"
_BUILD_PINS = ("packaging==25.0", "setuptools==80.9.0", "setuptools-scm==8.3.1")
_PYPROJECT = f"""[build-system]
requires = [
    "setuptools",
    "setuptools-scm",
    "torch == {TORCH}",
]
build-backend = "setuptools.build_meta"
"""


def build_wheels(cache: Path) -> list[Path]:
    """Return what an index has to offer, beside the fake engine's wheels, for the tree to build."""
    return sorted(pinned_wheels(cache, "source-build", _BUILD_PINS).glob("*.whl"))


def write_repository(folder: Path) -> None:
    """Make `folder` a repository whose one commit is tagged with VERSION."""
    files = {name.removesuffix(".in"): content for name, content in read_tree(_OWN).items()}
    files |= {f"vllm/{name}": content for name, content in read_tree(PACKAGES / "vllm").items()}
    files["vllm/__init__.py"] = files["vllm/__init__.py"].replace(b"0.0.0", VERSION.encode())
    files["vllm/entrypoints/cli/options.json"] = serve_options()
    files["csrc/ops.cu"] = (NATIVE / "vllm_ops.cu").read_bytes()
    files["pyproject.toml"] = _PYPROJECT.encode()
    files["requirements/cuda.txt"] = f"torch=={TORCH}\n".encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    git = ("git", "-c", "user.name=lab", "-c", "user.email=lab@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "--message=The fake engine"], ["tag", f"v{VERSION}"]):
        run(*git, *command, cwd=folder)
