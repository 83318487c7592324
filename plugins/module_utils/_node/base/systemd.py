"""Query, start, stop and remove systemd services."""

import time
from collections.abc import Sequence
from pathlib import Path

from ..schema.slots import Slot
from .process import Command, attempt, run
from .store import remove

_PROPERTIES = "Id,LoadState,ActiveState,SubState,UnitFileState,NRestarts,MainPID,InvocationID,Job"


def show(units: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the state of each service, even if it does not exist."""
    if not units:
        return {}
    output = run(["systemctl", "show", f"--property={_PROPERTIES}", *(f"{unit}.service" for unit in units)])
    blocks = [dict(line.split("=", 1) for line in block.splitlines()) for block in output.strip().split("\n\n")]
    return dict(zip(units, blocks, strict=True))


def show_slot_units(slot: Slot, units: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the state of a slot's units, by their plain names."""
    return dict(zip(units, show(slot.units(units)).values(), strict=True))


def command(verb: str, units: Sequence[str], *options: str) -> Command:
    """Return the systemctl command for some of our units."""
    return ["systemctl", verb, *options, *units]


def alive(state: dict[str, str]) -> bool:
    """Tell whether a service is running, or about to be started again."""
    return state["ActiveState"] not in ("inactive", "failed")


def is_alive(unit: str) -> bool:
    """Tell whether a transient service exists. Waiting loops ask this often, so it starts no process."""
    return Path("/run/systemd/transient", f"{unit}.service").exists()


def stop(unit: str) -> None:
    """End a transient service, and wait until its name is free again."""
    while is_alive(unit):
        attempt(["systemctl", "stop", unit], timeout=None)
        time.sleep(0.02)


def spawn(unit: str, program: Command, properties: Sequence[str] = ()) -> None:
    """Run a command as a transient service, which outlives the SSH connection."""
    options = [f"--property={entry}" for entry in properties]
    run(["systemd-run", "--quiet", "--collect", "--service-type=exec", f"--unit={unit}", *options, *program])


def journal(unit: str, since: float, lines: int = 2000) -> list[str]:
    reader = ["journalctl", "--quiet", "--all", "--output=cat", f"--unit={unit}", f"--lines={lines}"]
    return attempt([*reader, f"--since=@{since:.6f}"]).stdout.splitlines()


def remove_service(unit_file: Path, others: Sequence[Path], check_mode: bool) -> bool:
    """Stop a service of ours, delete its unit and its other files, and say whether there were any."""
    present = [path for path in (*others, unit_file) if path.exists()]
    if unit_file in present and not check_mode:
        run(["systemctl", "disable", "--now", unit_file.name])
        attempt(["systemctl", "reset-failed", unit_file.name])
    for path in () if check_mode else present:
        remove(path)
    if unit_file in present and not check_mode:
        run(["systemctl", "daemon-reload"])
    return bool(present)
