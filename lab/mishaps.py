"""Things that happen to a serving pair, and what its watchdog says about them."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from .owner import Owner, eventually

# The process that computes: in the fake engine on Ray, in the real one, and in the fake one without Ray.
_RANKS = (r"vllm\.rank", "RayWorker", "VLLM::Worker", "vllm serve")


def signal_rank(owner: Owner, name: str, node: str = "spark2") -> None:
    for pattern in _RANKS:
        if pids := owner.lab.exec(node, "pgrep", "-u", "gb10", "-f", pattern, check=False).stdout.split():
            owner.sh(node, f"kill -{name} {' '.join(pids)}")
            return
    raise LookupError(f"{node} runs no rank")


def signal_unit(owner: Owner, name: str, unit: str, node: str = "spark1") -> None:
    owner.sh(node, f"systemctl kill --kill-whom=main --signal={name} {unit}")


FAULTS: dict[str, Callable[[Owner], None]] = {
    "killed rank": lambda owner: signal_rank(owner, "KILL"),
    "frozen rank": lambda owner: signal_rank(owner, "STOP"),
    "frozen server": lambda owner: signal_unit(owner, "STOP", "vllm-serve"),
    "killed Ray head": lambda owner: signal_unit(owner, "KILL", "ray-head"),
}


def watchdog(owner: Owner, node: str = "spark1") -> dict[str, Any]:
    found: dict[str, Any] = json.loads(owner.sh(node, "cat /var/lib/gb10/watchdog.json"))
    return found


def await_state(owner: Owner, state: str, seconds: float = 90, node: str = "spark1") -> dict[str, Any]:
    eventually(lambda: watchdog(owner, node)["state"] == state, seconds)
    return watchdog(owner, node)
