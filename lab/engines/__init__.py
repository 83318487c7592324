"""What the lab's mirror serves: a quick imitation of vLLM and Ray, or the real ones on the CPU."""

from pathlib import Path

from . import fake, real
from .cuda import cuda_home
from .engine import Engine, EngineError
from .nccl_source import REAL_NCCL_MAKE_ARGS, real_nccl_source

__all__ = ["REAL_NCCL_MAKE_ARGS", "Engine", "EngineError", "cuda_home", "prepare", "real_nccl_source"]


def prepare(name: str, cache: Path) -> Engine:
    """Return the engine called `name`, first building or downloading whatever `cache` lacks."""
    if name == "fake":
        return fake.prepare(cache)
    if name == "real":
        return real.prepare(cache)
    raise EngineError(f"there is no engine called {name!r}; choose fake or real")
