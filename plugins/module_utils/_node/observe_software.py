"""Read what could make this node differ from its peers. It changes nothing, and a bare node gives empty answers."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

from . import artifact, deployment, drift, drift_lock, nccl, packages, paths, systemd
from .errors import NodeError
from .hardware import PORT_OF
from .image import docker, look
from .process import attempt
from .store import Json, file_sha256, read_json, read_text

_PER_MACHINE = re.compile(
    r"(BOOT_IMAGE|BOOTIF|initrd|root|resume|resume_offset|ip|hostname|ds|cryptdevice|netroot"
    r"|systemd\.(machine_id|hostname)|rd\.(luks|lvm|md)\.\w+)=|.*UUID="
)
_SECRET_OPTION = re.compile(r"--[\w.-]*(key|token|password|secret)(=|$)")


def release_drift(folder: Path, files: bool, lock: str | None = None) -> Json:
    """A release against its receipt and, by default, its own lock."""
    receipt = artifact.receipt(folder)
    if not receipt:
        raise NodeError(f"{folder} is not an installed release. Run site.yml.")
    if "image" in receipt:
        return look.release_drift(folder, receipt["image"], files, lock)
    since_ns = (folder / artifact.RECEIPT).stat().st_mtime_ns
    if lock is None:
        lock = drift_lock.decode((folder / packages.LOCK).read_bytes())
    found = drift.inspect(folder / "venv", lock, True, since_ns, receipt["replaced"])
    if files:  # the first pass stays: knowing when the release was sealed, it is stricter about what came later
        everything = drift.inspect(folder / "venv", lock, True, None, receipt["replaced"])
        merged = {(each["package"], each["kind"]): each for each in found["differences"] + everything["differences"]}
        found |= {"differences": [merged[key] for key in sorted(merged)], "ok": not merged}
    return found


def _release(folder: Path, files: bool) -> Json | None:
    if not os.path.lexists(folder):
        return None
    found: Json = {"id": folder.resolve().name, "lock_sha256": None, "lock_intact": True, "drift": None, "error": ""}
    try:
        found["drift"] = release_drift(folder, files)
        receipt = artifact.receipt(folder) or {}
        found["image"] = "image" in receipt
        found["lock_sha256"] = receipt["lock_sha256"] if found["image"] else file_sha256(folder / packages.LOCK)
        found["lock_intact"] = found["lock_sha256"] == receipt.get("lock_sha256")
    except (NodeError, OSError) as error:
        found["error"] = str(error)
    return found


def _nccl(release: Path, files: bool) -> Json | None:
    """None if the release uses the wheel's NCCL. Two builds from the same inputs need not have the same bytes."""
    used = artifact.receipt(release)
    if not used or not used["nccl"]:
        return None
    folder = paths.ARTIFACTS["nccl"] / used["nccl"]["id"]
    built, library = artifact.receipt(folder), (folder / nccl.LIBRARY).resolve()
    intact = built is not None and artifact.intact(folder, built)
    if built and intact and files:
        intact = artifact.measure(folder, list(built["files"])) == built["files"]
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
    """Each update adds a line, so the last one counts."""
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
    """Arguments without the values of options that hold a secret."""
    shown, hiding = [], False
    for word in argv:
        if word.startswith("--"):
            hiding = bool(_SECRET_OPTION.match(word))
            shown.append(re.sub(r"=.*", "=********", word) if hiding else word)
        else:
            shown.append("********" if hiding else word)
    return shown


def _family(pid: str) -> set[str]:
    """A unit's processes: those of its control group, where Ray's workers stay when their parent ends."""
    group = read_text(Path("/proc", pid, "cgroup")) or ""
    ours = any(f"/{unit}.service" in group or f"/{docker.slice_of(unit)}/" in group for unit in deployment.UNITS)
    parents, found = {}, {pid}
    for folder in Path("/proc").glob("[0-9]*"):
        parents[folder.name] = "".join((read_text(folder / "stat") or "").rpartition(")")[2].split()[1:2])
        if ours and read_text(folder / "cgroup") == group:
            found.add(folder.name)
    while children := {child for child, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def process(pid: str, stored: list[str] | None) -> Json:
    """`argv` is None while the unit waits in its launcher, is between two starts, or has renamed itself."""
    words = (read_text(Path("/proc", pid, "cmdline")) or "").removesuffix("\0").split("\0")
    # A script's interpreter comes first.
    start = next((n for n, word in enumerate(words[:4]) if Path(word).name in ("vllm", "ray")), None)
    argv = None if start is None else words[start:]
    mapped: set[str] = set()
    for member in _family(pid) if pid != "0" else ():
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


def _units() -> dict[str, Json]:
    stored = (read_json(paths.DEPLOYMENT) or {}).get("units", {})
    found = {}
    for unit, state in systemd.show(deployment.running()).items():
        spec = stored.get(unit, {})
        found[unit] = process(look.main_process(unit) if "container" in spec else state["MainPID"], spec.get("argv"))
    return found


def observe(files: bool) -> Json:
    current = paths.RELEASES / "current"
    return {
        "release": _release(current, files),
        "python": platform.python_version(),
        "nccl": _nccl(current, files),
        "boot_options": boot_options(read_text(Path("/proc/cmdline")) or ""),
        "firmware": _firmware(),
        "dgx_os": dgx_os(read_text(Path("/etc/dgx-release")) or ""),
        "units": _units(),
    }
