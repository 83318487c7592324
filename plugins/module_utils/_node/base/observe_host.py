"""Read a node's platform, GPU, memory and disks."""

import os
import platform
import pwd
import re
import shutil
from pathlib import Path

from ..schema import paths
from ..schema.facts import Disk, Gpu, Host
from . import memory_holders
from .process import attempt, complaint
from .store import read_text

# The Python version of gb10-node and the releases. Ansible may use another, or still the one from before an update.
PYTHON = Path("/usr/bin/python3").resolve().name.removeprefix("python")
# Triton compiles against Python.h at run time, so every node needs the headers and a compiler.
_COMPILING = ("build-essential", f"python{PYTHON}-dev")
GATEWAY_PACKAGES = ("haproxy", "python3-aiohttp")  # only a node with a gateway needs these
ADDRESS_PACKAGES = ("curl", "keepalived")  # for spark_api_address
MONITORING_PACKAGES = {
    "gb10-node-exporter": ["prometheus-node-exporter", "libjs-chart.js"],  # any gateway may serve the dashboard
    "gb10-prometheus": ["prometheus"],
    "gb10-alertmanager": ["prometheus-alertmanager"],
}
# The set-up plan decides whether a node needs these.
OPTIONAL_PACKAGES = (*ADDRESS_PACKAGES, *(name for each in MONITORING_PACKAGES.values() for name in each))
_TOOLS = (f"python{PYTHON}-venv", "git", *GATEWAY_PACKAGES, "iputils-ping", "nftables", "procps", "rsync")
PACKAGES = (*_COMPILING, *_TOOLS, *OPTIONAL_PACKAGES)


def meminfo() -> dict[str, int]:
    """Return /proc/meminfo in bytes. On a Spark this is the GPU's memory too; nvidia-smi prints [N/A]."""
    entries = re.findall(r"^(\S+):\s+(\d+) kB$", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return {name: int(value) * 1024 for name, value in entries}


def _gpu() -> tuple[Gpu | None, str]:
    query = attempt(["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"], timeout=30)
    fields = [field.strip() for field in query.stdout.partition("\n")[0].rsplit(",", 2)]
    if query.returncode or len(fields) != 3:
        return None, " ".join(complaint(query, 3).split()) or "nvidia-smi lists no GPU"
    cuda = re.search(r"CUDA (?:UMD )?Version\s*:\s*(\d+\.\d+)", attempt(["nvidia-smi"], timeout=30).stdout)
    return Gpu(name=fields[0], capability=fields[1], driver=fields[2], cuda=cuda[1] if cuda else ""), ""


def clock_limit(units: Path = paths.UNITS) -> int | None:
    """Return the lowest cap that an enabled unit, ours or the owner's, puts on the GPU's clock."""
    pattern = r"^ExecStart.*nvidia-smi.* (?:-lgc|--lock-gpu-clocks)[ =]+(?:\d+,)?(\d+)"
    texts = "\n".join(read_text(path) or "" for path in units.glob("*.wants/*.service"))
    return min(map(int, re.findall(pattern, texts, re.MULTILINE)), default=None)


def nvcc_version(cuda_home: str) -> str | None:
    found = re.search(r"release \S+ V(\d+\.\d+\S*)", attempt([f"{cuda_home}/bin/nvcc", "--version"]).stdout)
    return found[1] if found else None


def disk(folder: Path) -> Disk:
    """Return the file system that holds, or will hold, a folder."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path)).resolve()
    mount = next(path for path in (existing, *existing.parents) if os.path.ismount(path))
    return Disk(mount=str(mount), free=shutil.disk_usage(existing).free)


def missing_packages() -> list[str]:
    listing = attempt(["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *PACKAGES]).stdout
    return [name for name in PACKAGES if f"{name} installed" not in listing.splitlines()]


def _foreign_user() -> bool:
    """Tell whether someone else's account has the name of the service's user."""
    try:
        return pwd.getpwnam(paths.USER).pw_dir != str(paths.HOME)
    except KeyError:
        return False


def observe(cuda_home: str) -> Host:
    release = platform.freedesktop_os_release()
    gpu, gpu_error = _gpu()
    memory = meminfo()
    return Host(
        boot_id=paths.BOOT_ID.read_text().strip(),
        arch=platform.machine(),
        os=release.get("PRETTY_NAME", "Linux"),
        debian_like="debian" in f"{release.get('ID')} {release.get('ID_LIKE')}",
        kernel=platform.release(),
        python=PYTHON,
        gpu=gpu,
        gpu_error=gpu_error,
        nvcc=nvcc_version(cuda_home),
        memory_total=memory["MemTotal"],
        memory_available=memory["MemAvailable"],
        memory_holders=memory_holders.named(memory_holders.find(memory_holders.compute_apps() if gpu else "")),
        clock_limit=clock_limit(),
        disks={kind: disk(folder) for kind, folder in {**paths.ARTIFACTS, "releases": paths.RELEASES}.items()},
        missing_packages=missing_packages(),
        foreign_user=_foreign_user(),
    )
