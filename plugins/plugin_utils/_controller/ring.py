"""What a ring demands. With four nodes, opposite ones have no RDMA path, so data may only go round."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...module_utils._node.lockfile import numbers
from .cabling import Cabling
from .findings import Finding

_FIRST_WITH_RING_ROUTING = "2.30.7"


def is_square(cabling: Cabling, replica_size: int) -> bool:
    return cabling.topology == "ring" and replica_size == 4


def routes_by_subnet(env: Mapping[str, str]) -> bool:
    return env.get("NCCL_IB_SUBNET_AWARE_ROUTING") == "1"


def nccl_findings(version: str | None) -> Iterator[Finding]:
    """For a ring on RoCE. A version that cannot be read, such as a commit, is judged once it is built."""
    if version and numbers(version) and numbers(version) < numbers(_FIRST_WITH_RING_ROUTING):
        yield Finding(
            "nccl",
            "fail",
            f"NCCL {version} cannot pick the port that reaches a peer in a ring; {_FIRST_WITH_RING_ROUTING} can.",
            "Leave spark_nccl_source and spark_nccl_ref at their defaults.",
        )
