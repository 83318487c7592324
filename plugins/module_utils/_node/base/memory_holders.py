"""Find the processes that hold a node's memory.

This works for any user. A process's arguments are never reported, since they may hold a key.
"""

import pwd
import re
from dataclasses import dataclass
from pathlib import Path

from .process import attempt
from .store import human, read_text

_MIN_REPORTED_BYTES = 512 * 2**20
_RANK_PREFIXES = ("VLLM::", "ray::RayWorker")
_CONTAINER = re.compile(r"(?:docker|libpod|containerd|crio)[-/]([0-9a-f]{12})[0-9a-f]{52}")


@dataclass(frozen=True)
class Holder:
    pid: int
    name: str
    user: str
    place: str
    size: int
    uses_gpu: bool

    def __str__(self) -> str:
        size = human(self.size) if self.size >= _MIN_REPORTED_BYTES or not self.uses_gpu else "on the GPU"
        return f"{self.name} ({', '.join(filter(None, [f'process {self.pid} of {self.user}', self.place, size]))})"


def compute_apps() -> str:
    """Return nvidia-smi's list of the processes on the GPU, as lines of `pid, MiB`."""
    return attempt(
        ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"], timeout=10
    ).stdout


def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"


def _place(cgroup: str) -> str:
    if container := _CONTAINER.search(cgroup):
        return f"container {container[1]}"
    units = re.findall(r"/([^/\n]+\.(?:service|scope))(?=/|$)", cgroup, re.MULTILINE)
    return units[-1] if units else ""


def find(apps: str, proc: Path = Path("/proc")) -> list[Holder]:
    """Return the processes on the GPU, vLLM's ranks and other large processes, largest first.

    Linux does not count GPU memory in a process's size, so it is added from `apps`.
    """
    on_gpu = {pid: int(mib or 0) * 2**20 for pid, mib in re.findall(r"^(\d+), *(\d*)", apps, re.MULTILINE)}
    found = []
    for folder in proc.glob("[0-9]*"):
        status = dict(re.findall(r"^(\w+):\s*(.*)$", read_text(folder / "status") or "", re.MULTILINE))
        if "Uid" not in status or (status["State"].startswith("Z") and status["Threads"] == "1"):
            continue
        name = "".join(letter if letter.isprintable() else "?" for letter in status["Name"])
        size = on_gpu.get(folder.name, 0) + sum(
            int(status.get(k, "0").split()[0]) * 1024 for k in ("RssAnon", "RssShmem")
        )
        uses_gpu = folder.name in on_gpu or name.startswith(_RANK_PREFIXES)
        if uses_gpu or size >= _MIN_REPORTED_BYTES:
            user, place = _user(int(status["Uid"].split()[0])), _place(read_text(folder / "cgroup") or "")
            found.append(Holder(int(folder.name), name, user, place, size, uses_gpu))
    return sorted(found, key=lambda holder: (-holder.size, holder.pid))


def named(holders: list[Holder]) -> str:
    """List the first five holders for a message."""
    more = f" and {len(holders) - 5} more" if len(holders) > 5 else ""
    return ", ".join(map(str, holders[:5])) + more


def shortage(fraction: float, total: int, available: int, holders: str) -> tuple[str, str]:
    """Return the message and the remedy for a node with too little free memory.

    vLLM measures free memory after its own set-up, which reportedly takes 10 GiB.
    """
    message = (
        f"vLLM will take {human(fraction * total)} ({fraction} of {human(total)}), and {human(available)} is free."
    )
    fits = (available - total // 12) * 100 // total / 100
    lower = f", or set gpu-memory-utilization to {fits} or less" if fits > 0 else ""
    if holders:
        return f"{message} Memory is held by {holders}.", f"Stop what holds the memory{lower}."
    return f"{message} No large process holds the rest.", f"Empty /dev/shm or reboot the node{lower}."
