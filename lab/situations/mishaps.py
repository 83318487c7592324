"""Things that happen to a serving pair, and what its watchdog says about them."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lab.host import LabError
from lab.owner import UNITS, Owner, eventually

# The process that computes: in the fake engine on Ray, in the real one, and in the fake one without Ray.
_RANKS = (r"vllm\.rank", "RayWorker", "VLLM::Worker", "vllm serve")


def signal_rank(owner: Owner, name: str, node: str = "spark2") -> None:
    for pattern in _RANKS:
        if pids := owner.processes(node, f"-u gb10 -f '{pattern}'"):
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


def await_serving(owner: Owner, seconds: float = 180) -> None:
    """Wait until the model answers, and each lead's watchdog says so too."""
    eventually(lambda: "Paris" in owner.ask(seconds=60), seconds)
    ranks = [node for node in owner.lab.nodes if owner.existing(node, "/etc/gb10/deployment.json")]
    for lead in {owner.deployment(node)["nodes"][0] for node in ranks}:
        await_state(owner, "serving", seconds, lead)


def journals(owner: Owner) -> dict[str, str]:
    """Return the end of what our units have logged, for each node that runs."""
    found, units = {}, " ".join(f"-u '{unit}'" for unit in (*(f"{unit}*" for unit in UNITS), "gb10-*"))
    with suppress(LabError):  # the lab is not up
        for node in owner.lab.nodes:
            with suppress(LabError):  # the node is off
                found[node] = owner.sh(node, f"journalctl -n 40 {units}")
    return found
