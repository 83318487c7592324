"""Read this node for the metrics. Nothing is kept from one reading to the next, so none is stale."""

import contextlib
import functools
import os
import re
import shutil
import ssl
import time
from collections import Counter
from pathlib import Path

from ..base import models, observe_host, run_lock, systemd
from ..base.errors import NodeError
from ..base.process import attempt
from ..base.store import read_json, read_text
from ..base.unit_files import enabled_at
from ..engine import deployment, history
from ..gateway import routing, usage
from ..gateway.haproxy_control import Master
from ..network import roce
from ..rollout import change_note
from ..schema import paths
from ..schema.metrics_records import Half, LeadReport, Reading, Settings
from ..schema.slots import Slot
from ..schema.step_records import LOAD
from ..watchdog import places, takeover

_GPU = {"use": "utilization.gpu", "clock": "clocks.sm", "power": "power.draw", "temperature": "temperature.gpu"}
_SETTLING_SECONDS = 180  # after a boot, for the other nodes to follow


@functools.cache
def booted() -> float:
    ticks = int(Path("/proc/1/stat").read_text().rpartition(")")[2].split()[19])
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def is_new() -> bool:
    """Tell whether this node has just booted."""
    return time.time() - booted() < _SETTLING_SECONDS


def has_run() -> bool:
    """Tell whether a run, or the load of a model on request, is in progress on this node."""
    is_loading = (swap := change_note.of_swap().read()) and swap.intent == LOAD
    return takeover.run_is_alive() or bool((paths.PERSISTENT_LOCK.exists() or is_loading) and run_lock.holder())


def _gpu() -> dict[str, float] | None:
    done = attempt(["nvidia-smi", f"--query-gpu={','.join(_GPU.values())}", "--format=csv,noheader,nounits"], timeout=2)
    fields = dict(zip(_GPU, done.stdout.partition("\n")[0].split(", "), strict=False))
    return None if done.returncode else {name: float(n) for name, n in fields.items() if re.fullmatch(r"[\d.]+", n)}


def _pressure() -> dict[str, float]:
    with contextlib.suppress(OSError):  # the kernel may lack pressure statistics
        lines = re.findall(r"^(\w+) .* total=(\d+)", Path("/proc/pressure/memory").read_text(), re.MULTILINE)
        return {kind: int(total) / 1e6 for kind, total in lines}
    return {}


def _disks() -> dict[str, list[int]]:
    """Return each local disk's free and total bytes. Network shares are left out, since a hung one blocks forever."""
    mounts = [line.split()[:3] for line in Path("/proc/self/mounts").read_text().splitlines()]
    local = [mount for mount in mounts if mount[1] == "/" or mount[2] in ("ext4", "xfs", "btrfs")]
    shortest = {device: place for device, place, _ in sorted(local, key=lambda mount: -len(mount[1]))}
    found = {}
    for place in (place.replace("\\040", " ") for place in shortest.values()):
        with contextlib.suppress(OSError):
            usage = shutil.disk_usage(place)
            found[place] = [usage.free, usage.total]
    return found


def _halves(names: list[str]) -> dict[str, Half]:
    carried, errors, found = roce.counters(), roce.errors(), {}
    for name in names:
        folder = Path("/sys/class/net", name)
        counts = (read_text(folder / f"statistics/{way}_bytes") for way in ("tx", "rx"))
        found[name] = Half(
            is_up=read_text(folder / "operstate") == "up\n",
            bytes=[int(count) for count in counts if count],
            roce_bytes=list(carried.get(name, ())),
            roce_errors=errors.get(name, {}),
        )
    return found


def led(slot: Slot) -> LeadReport | None:
    """Describe a slot's replica, if this node leads it."""
    if not (document := deployment.read(slot)) or not document.get("leads"):
        return None
    status = read_json(slot.own(places.STATUS))
    is_current = status and (
        status["state"] == "gave_up" or systemd.alive(systemd.show_slot_units(slot, [places.UNIT])[places.UNIT])
    )
    return LeadReport(
        nodes=document["nodes"],
        release=document["release"],
        deployed=next((record["time"] for record in history.records(slot)), None),
        is_enabled=enabled_at(slot.unit("vllm-serve")) is not None,
        watchdog=status if is_current else None,
    )


@functools.cache
def _certificate_expiry(certificate: Path) -> float | None:
    """Return when a certificate expires. Caching is safe, since the file's name changes with its content."""
    done = attempt(["openssl", "x509", "-noout", "-enddate", "-in", certificate])
    return None if done.returncode else ssl.cert_time_to_seconds(done.stdout.strip().removeprefix("notAfter="))


def _counts(settings: Settings) -> tuple[list[tuple[str, str, str, int]], list[tuple[str, str, str, int]]]:
    """Return the gateway's requests by key, model and status, and its tokens by key, model and kind."""
    # Prometheus cannot tell a counter's first value from no change, so the usual ones begin at zero.
    usual = [(key, model, 200, 0, 0, 0, 0) for model in settings["models"].values() for key in settings["keys"]]
    requests, tokens = Counter[tuple[str, str, str]](), Counter[tuple[str, str, str]]()
    with contextlib.suppress(NodeError):
        for key, model, status, count, *numbers in usual + usage.totals(paths.OWN_USAGE):
            requests[key, model, str(status)] += count
            kinds = zip(usage.Tokens._fields, numbers, strict=True)
            tokens.update({(key, model, kind): number for kind, number in kinds if number or status == 200})
    requests.update({(key, "", status): count for key, status, count in Master(routing.PLACES.master).refusals()})
    return [(*labels, n) for labels, n in requests.items()], [(*labels, n) for labels, n in tokens.items()]


def read(settings: Settings) -> Reading:
    requests, tokens = _counts(settings)
    memory, routes = observe_host.meminfo(), {}
    with contextlib.suppress(NodeError):  # the gateway does not answer, so it routes nothing
        routes = {slot.name: routing.replicas(slot) for slot in models.slots_in_use()} if settings["keys"] else {}
    certificate = (routing.settings() or {}).get("certificate")
    is_held = any(route["held"] for each in routes.values() for route in each.values())
    return Reading(
        booted=booted(),
        is_new=is_new(),
        has_run=has_run(),
        is_changing=is_held or paths.PERSISTENT_LOCK.exists() or any(map(history.attempt, models.slots_in_use())),
        memory={"available": memory["MemAvailable"], "total": memory["MemTotal"]},
        pressure=_pressure(),
        gpu=_gpu(),
        clock_limit=observe_host.clock_limit(),
        disks=_disks(),
        halves=_halves(settings["halves"]),
        led={slot.name: found for slot in models.slots_in_use() if (found := led(slot))},
        routes=routes,
        certificate_ends=_certificate_expiry(routing.PLACES.etc / certificate) if certificate else None,
        requests=requests,
        tokens=tokens,
    )
