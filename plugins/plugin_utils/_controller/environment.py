"""The environment of a node's Ray and vLLM processes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ...module_utils._node import paths
from ...module_utils._node.facts import Facts
from ...module_utils._node.process import SYSTEM_PATH
from . import private, ring
from .fabric_plan import Fabric
from .findings import Finding
from .settings import Settings


def rdma_devices(name: str, fabric: Fabric, facts: Mapping[str, Facts]) -> list[str]:
    """The RDMA devices of a node's addressed interfaces; empty unless each has one."""
    interfaces = facts[name]["network"]["interfaces"]
    devices = [found["rdma"] if (found := interfaces.get(half.interface)) else None for half in fabric.halves[name]]
    return [device for device in devices if device] if all(devices) else []


def _transport(name: str, replica: Sequence[str], fabric: Fabric, facts: Mapping[str, Facts]) -> dict[str, str]:
    if len(replica) == 1:
        return {}
    if not all(rdma_devices(node, fabric, facts) for node in replica):
        return {"NCCL_IB_DISABLE": "1", "NCCL_P2P_DISABLE": "1"}
    # NCCL_IB_GID_INDEX stays unset: the index moves after link events.
    env = {"NCCL_IB_HCA": "=" + ",".join(rdma_devices(name, fabric, facts))}
    env |= {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,NET"}  # else a fall back to TCP is silent
    if fabric.cabling.topology == "ring":
        env |= {"NCCL_IB_SUBNET_AWARE_ROUTING": "1", "NCCL_IB_MERGE_NICS": "0", "NCCL_NET_PLUGIN": "none"}
    if ring.is_square(fabric.cabling, len(replica)):
        env["NCCL_ALGO"] = "Ring"
    return env


def _caches(release_id: str) -> dict[str, str]:
    """Compiled code belongs to one release: a stale cache can garble answers."""
    folders = {
        "HOME": "",  # where every kernel library that has no variable of its own keeps its cache
        "CUDA_CACHE_PATH": "cuda",
        "PYTHONPYCACHEPREFIX": "python",
        "TORCHINDUCTOR_CACHE_DIR": "inductor",
        "TRITON_CACHE_DIR": "triton",
        "VLLM_CACHE_ROOT": "vllm",
    }
    return {name: str(paths.CACHE / release_id / folder) for name, folder in folders.items()}


def _places(settings: Settings, release_id: str) -> dict[str, str]:
    """An image has its own PATH and CUDA. Its other variables may name folders that only root can write to."""
    if settings.runtime == "venv":
        programs = f"{paths.RELEASES / release_id}/venv/bin:{settings.cuda_home}/bin:{SYSTEM_PATH}"
        return {"PATH": programs, "CUDA_HOME": settings.cuda_home}
    folders = {
        "FLASHINFER_WORKSPACE_BASE": "",
        "HF_MODULES_CACHE": "modules",
        "TMPDIR": "tmp",  # the server and Ray's workers, in two containers, meet at sockets there
        "XDG_CACHE_HOME": ".cache",
    }
    return {name: str(paths.CACHE / release_id / folder) for name, folder in folders.items()}


def ray(settings: Settings, head_address: str) -> dict[str, str]:
    return {
        "RAY_ADDRESS": f"{head_address}:{settings.ray_port}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(paths.RAY_TOKEN),
        # On SIGTERM a worker waits this long, 30 s by default, for a head that is stopping too. The gateway drains.
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
        "RAY_TMPDIR": str(paths.CACHE),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # even when disabled, the head sends one report
        # Weights count as node memory: the first moves Ray's limit, the second stops its killer.
        "RAY_memory_usage_threshold": "1.0",
        "RAY_memory_monitor_refresh_ms": "0",
    }


def base(
    settings: Settings, name: str, replica: Sequence[str], fabric: Fabric, facts: Mapping[str, Facts], release_id: str
) -> dict[str, str]:
    control = fabric.control[name]
    return {
        **_places(settings, release_id),
        "PYTHONUNBUFFERED": "1",
        "MAX_JOBS": "2",  # a run-time compile takes 3 to 8 GiB for each job
        "HF_HUB_OFFLINE": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_ENGINE_READY_TIMEOUT_S": str(settings.start_timeout),
        "VLLM_HOST_IP": control.address,
        "NCCL_SOCKET_IFNAME": control.interface,
        "GLOO_SOCKET_IFNAME": control.interface,
        **_transport(name, replica, fabric, facts),
        **_caches(release_id),
    }


def with_owners(settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """`spark_env` wins, and null removes a variable. Its secrets reach the node by another way."""
    merged = {**env, **settings.env}
    return {name: value for name, value in merged.items() if value is not None and not private.is_secret(name, value)}


def findings(settings: Settings, fabric: Fabric, facts: Mapping[str, Facts]) -> Iterator[Finding]:
    without = [name for name in settings.names if fabric.halves[name] and not rdma_devices(name, fabric, facts)]
    if without:
        path = "your LAN instead of the QSFP cables" if fabric.cabling.topology == "ring" else "one half of the port"
        yield Finding(
            "rdma",
            "warn",
            f"No RDMA device on {', '.join(without)}, so NCCL falls back to TCP over {path}. Owners report about half "
            "the speed (24 tokens/s against 40 to 58 on RoCE).",
            "Load mlx5_ib, so that /sys/class/infiniband lists the devices, and run again.",
        )
    if settings.env.get("NCCL_IB_GID_INDEX") is not None:
        message = "spark_env pins NCCL_IB_GID_INDEX, which moves after link events and then breaks RoCE."
        yield Finding("rdma", "warn", message, "Remove it.")
    if settings.vllm_args.get("enforce-eager"):
        message = "enforce-eager turns CUDA graphs off; owners report 37 to 55% less throughput."
        yield Finding("serve", "warn", message, "Remove it unless the model needs it.")
