"""Tell whether DGX OS is flashing the ConnectX-7, and wait for that to end.

A service of the firmware manager's package does it, when apt installs the package and at every boot. A reboot cuts the
write off, and after three such attempts the service has been seen to disable itself.
"""

import time
from pathlib import Path

from ..base.errors import NodeError
from ..base.process import attempt, complaint, run
from ..schema.hardware import FLASHING_PACKAGE
from ..schema.json_values import Json

LONGEST = 3600  # seconds; one owner's script allows 20 minutes
_NOT_INSTALLED = 1  # dpkg-query's status


def _services() -> list[str]:
    """Return the names of the package's services. A template becomes a pattern for its instances."""
    listed = attempt(["dpkg-query", "--listfiles", FLASHING_PACKAGE])
    if listed.returncode not in (0, _NOT_INSTALLED):
        raise NodeError(f"dpkg cannot say whether {FLASHING_PACKAGE} is installed:\n{complaint(listed, 5)}")
    files = (Path(line) for line in listed.stdout.splitlines() if "/systemd/system/" in line)
    return sorted({file.name.replace("@.", "@*.") for file in files if file.suffix == ".service"})


def running() -> str:
    """Return the service that is flashing, or that waits for its turn to start; empty if there is none."""
    if not (services := _services()):
        return ""
    shown = run(["systemctl", "show", "--property=Id,ActiveState,SubState,Job", *services])
    for block in filter(None, shown.strip().split("\n\n")):
        state = dict(line.split("=", 1) for line in block.splitlines())
        if state["Job"] or (state["ActiveState"] not in ("inactive", "failed") and state["SubState"] != "exited"):
            return state["Id"]
    return ""


def describe(service: str) -> str:
    return f"{service}, which flashes the ConnectX-7's firmware"


def require_none() -> None:
    if service := running():
        raise NodeError(f"This node is running {describe(service)}. Leave it on until that has ended, and run again.")


def wait(since: float, seconds: float) -> Json:
    """Wait about `seconds` for the flash to end, and report whether it has. `since` is when the whole wait began."""
    until = time.monotonic() + seconds
    while service := running():
        if time.time() - since > LONGEST:
            raise NodeError(
                f"{describe(service)}, has not ended within {LONGEST // 60} minutes. Do not reboot or power off this "
                f"node: read `journalctl -u {service}`, and run again when it has ended."
            )
        if time.monotonic() > until:
            return {"finished": False, "progress": f"waiting for {describe(service)}"}
        time.sleep(1)
    return {"finished": True}
