"""Let vLLM's CPU build span several nodes that Ray believes to have one GPU each.

A `.pth` file runs this in every interpreter of the environment: Ray's workers read the platform's
attributes before they load vLLM's plugins. Each patch is applied when its module has been imported.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def _replace(owner: type, name: str, value: object) -> None:
    if not hasattr(owner, name):
        raise ImportError(f"the lab's adapter does not fit this vLLM: {owner.__name__} has no {name}")
    setattr(owner, name, value)


def _schedule_on_gpus(module: ModuleType) -> None:
    _replace(module.CpuPlatform, "ray_device_key", "GPU")


def _avoid_shared_memory(module: ModuleType) -> None:
    _replace(module.CpuCommunicator, "_all_group_ranks_share_shm_group_name", lambda self: False)


def _ask_for_warm_up(module: ModuleType) -> None:
    # Later pipeline stages allocate their input buffers in this pass, which eager mode skips.
    _replace(module.CPUWorker, "_should_warm_up_model", lambda self: True)


def _warm_up_when_eager(module: ModuleType) -> None:
    def warming_up_model(self: Any) -> None:
        with module._set_global_compilation_settings(self.vllm_config):
            self.profile_run()

    _replace(module.CPUModelRunner, "warming_up_model", warming_up_model)


PATCHES: dict[str, Callable[[ModuleType], None]] = {
    "vllm.platforms.cpu": _schedule_on_gpus,
    "vllm.distributed.device_communicators.cpu_communicator": _avoid_shared_memory,
    "vllm.v1.worker.cpu_worker": _ask_for_warm_up,
    "vllm.v1.worker.cpu_model_runner": _warm_up_when_eager,
}


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        PATCHES[self.name](module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in PATCHES else None
        if spec and spec.origin:
            spec.loader = _PatchingLoader(name, spec.origin)
        return spec


def install() -> None:
    """Start watching imports."""
    sys.meta_path.insert(0, _Finder())
