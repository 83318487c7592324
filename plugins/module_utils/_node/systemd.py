"""The little that we ask of systemd."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

from .process import Command, attempt, run

_PROPERTIES = "Id,LoadState,ActiveState,SubState,UnitFileState,NRestarts,MainPID,InvocationID,Job"


def show(units: Sequence[str]) -> dict[str, dict[str, str]]:
    """The state of each service, also of one that does not exist."""
    if not units:
        return {}
    output = run(["systemctl", "show", f"--property={_PROPERTIES}", *(f"{unit}.service" for unit in units)])
    blocks = [dict(line.split("=", 1) for line in block.splitlines()) for block in output.strip().split("\n\n")]
    return dict(zip(units, blocks, strict=True))


def alive(state: dict[str, str]) -> bool:
    """Running, or about to be started again."""
    return state["ActiveState"] not in ("inactive", "failed")


def is_alive(unit: str) -> bool:
    """Whether a transient service exists. Waiting loops ask this often, so it starts no process."""
    return Path("/run/systemd/transient", f"{unit}.service").exists()


def stop(unit: str) -> None:
    """End a transient service, and wait until its name is free again."""
    while is_alive(unit):
        attempt(["systemctl", "stop", unit], timeout=None)
        time.sleep(0.02)


def spawn(unit: str, command: Command, properties: Sequence[str] = ()) -> None:
    """Run a command as a transient service, which outlives the SSH connection."""
    options = [f"--property={entry}" for entry in properties]
    run(["systemd-run", "--quiet", "--collect", "--service-type=exec", f"--unit={unit}", *options, *command])


def journal(unit: str, since: float, lines: int = 2000) -> list[str]:
    command = ["journalctl", "--quiet", "--all", "--output=cat", f"--unit={unit}", f"--lines={lines}"]
    return attempt([*command, f"--since=@{since:.6f}"]).stdout.splitlines()
