"""Read what could make this node differ from its peers. It changes nothing, and a bare node gives empty answers."""

import os
import platform
import re
from pathlib import Path

from ..base import secret_names, systemd
from ..base.errors import NodeError
from ..base.process import attempt
from ..base.store import file_sha256, read_text, sound
from ..engine import deployment
from ..release import nccl, release_drift
from ..release.container import inspect
from ..schema import paths, unit_names
from ..schema.deployments import Container, runtime_of
from ..schema.hardware import PORT_OF
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..transfer import artifact

_PER_MACHINE = re.compile(
    r"(BOOT_IMAGE|BOOTIF|initrd|root|resume|resume_offset|ip|hostname|ds|cryptdevice|netroot"
    r"|systemd\.(machine_id|hostname)|rd\.(luks|lvm|md)\.\w+)=|.*UUID="
)


def _release(folder: Path, files: bool) -> Json | None:
    if not os.path.lexists(folder):
        return None
    found: Json = {"id": folder.resolve().name, "lock_sha256": None, "lock_intact": True, "drift": None, "error": ""}
    try:
        found["drift"] = release_drift.compare(folder, files)
        receipt = artifact.receipt(folder) or {}
        found["image"] = "image" in receipt
        lock = sound(folder / paths.PACKAGE_LOCK)
        found["lock_sha256"] = receipt["lock_sha256"] if found["image"] else file_sha256(lock)
        found["lock_intact"] = found["lock_sha256"] == receipt.get("lock_sha256")
    except (NodeError, OSError) as error:
        found["error"] = str(error)
    return found


def _nccl(release: Path) -> Json | None:
    """Describe the release's NCCL build, or None for the wheel's. Equal inputs need not give equal bytes."""
    used = artifact.receipt(release)
    if not used or not used["nccl"]:
        return None
    folder = paths.ARTIFACTS["nccl"] / used["nccl"]["id"]
    built, library = artifact.receipt(folder), (folder / nccl.LIBRARY).resolve()
    intact = built is not None and artifact.intact(folder, built)
    return {
        "id": folder.name,
        "inputs": built["meta"] if built else {},
        "intact": intact,
        "library": str(library),
        "linked": all((release / "venv" / name).resolve() == library for name in used["replaced"]),
    }


def boot_options(cmdline: str) -> list[str]:
    return sorted({word for word in re.findall(r'(?:[^\s"]|"[^"]*")+', cmdline) if not _PER_MACHINE.match(word)})


def dgx_os(release: str) -> str | None:
    """Return the DGX OS version. Each update adds a line, so the last one counts."""
    for key in ("DGX_OTA_VERSION", "DGX_SWBUILD_VERSION"):
        if found := re.findall(rf'^{key}="?([^"\s]+)', release, re.MULTILINE):
            return str(found[-1])
    return None


def _firmware() -> dict[str, str]:
    found = {}
    for entry in Path("/sys/class/infiniband").glob("*/device/net/*"):
        found[entry.name] = read_text(entry.parents[2] / "fw_ver") or ""
    for name in PORT_OF:
        if not found.get(name) and Path("/sys/class/net", name).exists():
            said = re.search(r"^firmware-version: *(\d\S*)", attempt(["ethtool", "-i", name]).stdout, re.MULTILINE)
            found[name] = said[1] if said else ""
    return {name: text.split()[0] for name, text in sorted(found.items()) if name in PORT_OF and text.strip()}


def masked(argv: list[str]) -> list[str]:
    """Return the arguments without the values of options that hold a secret."""
    shown, hiding = [], False
    for word in argv:
        if word.startswith("--"):
            hiding = secret_names.is_secret(word.partition("=")[0])
            shown.append(re.sub(r"=.*", "=********", word) if hiding else word)
        else:
            shown.append("********" if hiding else word)
    return shown


def _unit_processes(slot: Slot, pid: str) -> set[str]:
    """Return a unit's processes: those of its control group, where Ray's workers stay when their parent ends."""
    group = read_text(Path("/proc", pid, "cgroup")) or ""
    ours = any(
        f"/{slot.unit(unit)}.service" in group or f"/{unit_names.slice_of(slot.unit(unit))}/" in group
        for unit in unit_names.UNITS
    )
    parents, found = {}, {pid}
    for folder in Path("/proc").glob("[0-9]*"):
        parents[folder.name] = "".join((read_text(folder / "stat") or "").rpartition(")")[2].split()[1:2])
        if ours and read_text(folder / "cgroup") == group:
            found.add(folder.name)
    while children := {child for child, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def process(slot: Slot, pid: str, stored: list[str] | None) -> Json:
    """Describe a unit's process. `argv` is None while it waits in the launcher, is restarting or is renamed."""
    words = (read_text(Path("/proc", pid, "cmdline")) or "").removesuffix("\0").split("\0")
    # A script's interpreter comes first.
    start = next((n for n, word in enumerate(words[:4]) if Path(word).name in ("vllm", "ray")), None)
    argv = None if start is None else words[start:]
    mapped: set[str] = set()
    for member in _unit_processes(slot, pid) if pid != "0" else ():
        maps = read_text(Path("/proc", member, "maps")) or ""
        mapped.update(line.split(None, 5)[-1] for line in maps.splitlines() if "/libnccl.so" in line)
    as_stored = None
    if argv:
        # An image's program is stored by its name alone.
        same = stored and (Path(argv[0]).name == stored[0] or Path(argv[0]).resolve() == Path(stored[0]).resolve())
        as_stored = bool(stored and same and argv[1:] == stored[1:])
    return {
        "argv": argv and masked(argv),
        "stored_argv": stored and masked(stored),
        "as_stored": as_stored,
        "nccl_mapped": sorted(mapped),
    }


def _units(slot: Slot) -> dict[str, Json]:
    stored = (deployment.read(slot) or deployment.EMPTY.document)["units"]
    found = {}
    for unit, state in systemd.show_slot_units(slot, deployment.running(slot)).items():
        spec = stored.get(unit)
        contained = spec and isinstance(runtime_of(spec), Container)
        found[unit] = process(
            slot,
            inspect.main_process(slot.unit(unit)) if contained else state["MainPID"],
            spec["argv"] if spec else None,
        )
    return found


def observe(slot: Slot, files: bool) -> Json:
    current = slot.own(paths.RELEASES / "current")
    return {
        "release": _release(current, files),
        "python": platform.python_version(),
        "nccl": _nccl(current),
        "boot_options": boot_options(read_text(Path("/proc/cmdline")) or ""),
        "firmware": _firmware(),
        "dgx_os": dgx_os(read_text(Path("/etc/dgx-release")) or ""),
        "units": _units(slot),
    }
