"""Judge a release by its kernels and its packages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...module_utils._node.facts import Host
from ...module_utils._node.store import Json
from . import ring
from .findings import Finding
from .host_checks import CAPABILITY
from .settings import Settings


def target(settings: Settings, host: Host) -> Json:
    """What a node's release has to run on."""
    gpu = host["gpu"]
    return {
        "capability": gpu["capability"] if gpu else CAPABILITY,
        "driver_cuda": (gpu and gpu["cuda"]) or "13.0",
        "cuda_home": settings.cuda_home,
    }


def kernel_findings(name: str, report: Json) -> Iterator[Finding]:
    for problem in report["problems"]:
        yield Finding("kernels", "fail", problem["message"], problem["remedy"], name)
    for warning in report["warnings"]:
        yield Finding("kernels", "warn", warning["message"], warning["remedy"], name)
    if not report["problems"]:
        yield Finding(
            "kernels", "ok", f"None of {report['libraries']} CUDA libraries lacks code that this GPU needs.", node=name
        )


def findings(examined: Mapping[str, Json], env: Mapping[str, str]) -> Iterator[Finding]:
    for name, found in examined.items():
        yield from kernel_findings(name, found["kernels"])
        if ring.routes_by_subnet(env):
            yield from ring.nccl_findings(found["nccl"])
        for message in found["differences"][:10]:
            yield Finding("drift", "fail", message, "Run site.yml again, which rebuilds the release.", name)
    if len({found["lock_sha256"] for found in examined.values()}) > 1:
        locks = ", ".join(f"{name} {found['lock_sha256'][:8]}" for name, found in examined.items())
        yield Finding("drift", "fail", f"The nodes hold different locks: {locks}.", "Run site.yml again.")
