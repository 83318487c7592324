"""Compute and check the environment variables of a node's Ray and vLLM processes."""

import re
from collections.abc import Iterator, Mapping, Sequence

from ....module_utils._node.base.process import SYSTEM_PATH
from ....module_utils._node.schema import time_limits
from ....module_utils._node.schema.facts import Facts
from ..config import argument_secrets, memory_budget, secrets
from ..config.findings import Finding
from ..config.settings import ModelSettings
from . import templates
from .network import ring
from .network.fabric_plan import Fabric

_SAFE_FRACTION = 0.8
# Ranks choose their kernels and protocols by these families of variables. Paths, devices and logging may differ.
_SHARED_BY_RANKS = re.compile(
    r"(?!.*(IFNAME|_HCA|GID_INDEX|DEBUG|LOG|CACHE_ROOT|_DIR|_PATH))(NCCL|VLLM|TORCH|GLOO|FLASHINFER)_"
)


def rdma_devices(name: str, fabric: Fabric, facts: Mapping[str, Facts]) -> list[str]:
    """Return the RDMA devices of a node's fabric interfaces, or an empty list if any interface lacks one."""
    interfaces = facts[name]["network"]["interfaces"]
    devices = [found["rdma"] if (found := interfaces.get(half.interface)) else None for half in fabric.halves[name]]
    return [device for device in devices if device] if all(devices) else []


def render(
    settings: ModelSettings,
    name: str,
    replica: Sequence[str],
    fabric: Fabric,
    facts: Mapping[str, Facts],
    release: str,
    compile_jobs: int,
    ray_head: str | None,
) -> dict[str, str]:
    """Return a node's variables from the roles' templates. Ray's variables are included if `ray_head` is given."""
    has_rdma = all(rdma_devices(node, fabric, facts) for node in replica)
    text = templates.render(
        *(("ray_head", "ray.env") if ray_head else ("vllm_serve", "engine.env")),
        settings=settings,
        release=release,
        control=fabric.control[name],
        ranks=len(replica),
        rdma_devices=rdma_devices(name, fabric, facts) if has_rdma else [],
        topology=fabric.cabling.topology,
        is_ring_of_four=ring.is_square(fabric.cabling, len(replica)),
        has_nvcc=all(facts[node]["host"]["nvcc"] for node in replica),
        compile_jobs=compile_jobs,
        ray_head=ray_head,
        system_path=SYSTEM_PATH,
        longest_start=time_limits.longest_start(settings.start_timeout),
        longest_step=time_limits.LONGEST_STEP,
    )
    return dict(line.split("=", 1) for line in text.split("\n") if line)


def without_owner_overrides(settings: ModelSettings, env: Mapping[str, str]) -> dict[str, str]:
    """Add a preset's variables to `env`, and drop those that the owner sets or unsets. The node adds the owner's."""
    merged, owners = {**env, **settings.env}, secrets.env(settings)
    return {name: value for name, value in merged.items() if value is not None and name not in owners}


def findings(settings: ModelSettings, fabric: Fabric, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    yield from argument_secrets.findings(settings)
    without = [name for name in settings.members if fabric.halves[name] and not rdma_devices(name, fabric, facts)]
    if without and (settings.replica_size > 1 or not settings.name):
        path = "your LAN instead of the QSFP cables" if fabric.cabling.topology == "ring" else "one half of the port"
        yield Finding(
            "rdma",
            "warn",
            f"No RDMA device on {', '.join(without)}, so NCCL falls back to TCP over {path}. Owners report about half "
            "the speed (24 tokens/s against 40 to 58 on RoCE).",
            "Load mlx5_ib, so that /sys/class/infiniband lists the devices, and run again.",
        )
    if any(settings.on(name).env.get("NCCL_IB_GID_INDEX") is not None for name in settings.names):
        message = "spark_env pins NCCL_IB_GID_INDEX, which moves after link events and then breaks RoCE."
        yield Finding("rdma", "warn", message, "Remove it.")
    if (fraction := memory_budget.fraction(settings.vllm_args)) > _SAFE_FRACTION:
        message = (
            f"gpu-memory-utilization is {fraction}. Above {_SAFE_FRACTION}, a Spark is unlikely to have the memory to "
            "stage an upgrade, or to compile a kernel, while the model serves."
        )
        yield Finding(
            "memory", "warn", message, "Set it to 0.75 in spark_vllm_args, or stop the model before upgrades."
        )
    if settings.vllm_args.get("enforce-eager"):
        message = "enforce-eager turns CUDA graphs off; owners report 37 to 55% less throughput."
        yield Finding("serve", "warn", message, "Remove it unless the model needs it.")


def replica_findings(settings: ModelSettings, replica: Sequence[str], ray_fraction: float | None) -> Iterator[Finding]:
    """Yield warnings about a replica's settings. `ray_fraction` is the model's share of memory, if Ray runs it."""
    envs = [settings.on(name).env for name in replica]
    differing = {name for env in envs for name in env if len({other.get(name, ...) for other in envs}) > 1}
    if names := sorted(filter(_SHARED_BY_RANKS.match, differing)):
        message = f"spark_env gives {', '.join(replica)} different values of {', '.join(names)}."
        remedy = "Ranks of one replica that disagree there can hang or answer wrongly. Give them the same."
        yield Finding("env", "warn", message, remedy)
    if ray_fraction and settings.ray_memory_threshold <= ray_fraction:
        message = f"spark_ray_memory_threshold is {settings.ray_memory_threshold}, and the model takes {ray_fraction}."
        yield Finding("memory", "warn", message, "Ray counts that, and would kill the ranks. Raise the threshold.")
