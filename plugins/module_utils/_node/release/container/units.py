"""Write the systemd drop-in that a unit needs to run a container.

The switch writes the drop-in, so it always belongs to the same release as the deployment.
"""

import contextlib
from pathlib import Path

from ...base.store import FORMAT, file_diff, read_text, write_bytes
from ...schema import paths
from ...schema.json_values import Json
from ...schema.slots import Slot


def _file(slot: Slot, unit: str) -> Path:
    return paths.UNITS / f"{slot.unit(unit)}.service.d/gb10-container.conf"


def _text(slot: Slot, unit: str) -> str:
    program = " ".join([str(paths.RUNTIME), *slot.options])
    return f"""# Written by gb10.cluster, format {FORMAT}, for as long as the release is an image.
[Unit]
Wants=docker.service
After=docker.service

[Service]
# Docker's client needs root. The container runs as gb10.
ExecStart=
ExecStart=+{program} launch {unit}
ExecStopPost=-+{program} discard {unit}
SuccessExitStatus=143
"""


def diff(slot: Slot, unit: str) -> Json:
    return file_diff(_file(slot, unit), read_text(_file(slot, unit)), _text(slot, unit))


def set_up(slot: Slot, unit: str, in_container: bool) -> None:
    file = _file(slot, unit)
    if in_container and read_text(file) != _text(slot, unit):
        file.parent.mkdir(0o755, exist_ok=True)
        write_bytes(file, _text(slot, unit).encode())
    elif not in_container and file.exists():
        file.unlink()
        with contextlib.suppress(OSError):  # the owner has overrides too
            file.parent.rmdir()
