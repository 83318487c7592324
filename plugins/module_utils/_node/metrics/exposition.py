"""Render readings in Prometheus's text format. It does no I/O."""

import re
from collections.abc import Iterable, Iterator, Mapping

from ..schema.hardware import PORT_OF
from ..schema.metrics_records import Reading, Replica, Settings
from . import cluster

Sample = tuple[str, Mapping[str, object], float]
_OF_THE_GATEWAY = (
    "requests_total",
    "tokens_total",
    "certificate_end_timestamp_seconds",
)  # all that counts of a lent node
# Each name gets gb10_ before it. Those that end in _total are counters.
HELP = {
    "node_up": "Whether the node answers. A silent one has no other series.",
    "node_lent": "1 for a node that is lent, in place of gb10_node_up.",
    "change_planned": "Whether a run is switching or rebooting nodes, or all have just booted.",
    "memory_available_bytes": "Memory that the system and the GPU can still take.",
    "memory_size_bytes": "All memory.",
    "memory_stalled_seconds_total": "Time in which some or all tasks waited for memory.",
    "gpu_up": "Whether nvidia-smi answers.",
    "gpu_use_ratio": "The share of the time in which a kernel ran.",
    "gpu_clock_hertz": "The GPU's clock.",
    "gpu_clock_limit_hertz": "The cap that a unit puts on the GPU's clock.",
    "gpu_power_watts": "The GPU's power draw.",
    "gpu_temperature_celsius": "The GPU's temperature.",
    "disk_free_bytes": "Free space on a local disk.",
    "disk_size_bytes": "The size of a local disk.",
    "fabric_up": "Whether a half of a cabled port has its link.",
    "fabric_bytes_total": "Bytes through a half, without RDMA's.",
    "fabric_roce_bytes_total": "Bytes through a half by RDMA.",
    "fabric_roce_errors_total": "The RDMA device's error counters.",
    "replica_state": "1 for the state that the replica of this lead is in.",
    "replica_info": "The replica's release and nodes.",
    "replica_deployed_timestamp_seconds": "When its deployment was accepted.",
    "replica_restarts_total": "Restarts by the watchdog.",
    "replica_last_restart_timestamp_seconds": "When the watchdog last restarted it, and why.",
    "requests_total": "Requests that this node's gateway has ended.",
    "tokens_total": "Tokens that have passed this node's gateway. The cached ones are a part of the prompt's.",
    "certificate_end_timestamp_seconds": "When the gateway's certificate ends.",
}
_GPU = {"use": ("ratio", 0.01), "clock": ("hertz", 1e6), "power": ("watts", 1), "temperature": ("celsius", 1)}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def _labels(labels: Mapping[str, object]) -> str:
    return ",".join(f'{name}="{str(value).translate(_ESCAPES)}"' for name, value in labels.items())


def _node_samples(node: Reading) -> Iterator[Sample]:
    yield "memory_available_bytes", {}, node["memory"]["available"]
    yield "memory_size_bytes", {}, node["memory"]["total"]
    yield from (("memory_stalled_seconds_total", {"tasks": kind}, total) for kind, total in node["pressure"].items())
    yield "gpu_up", {}, node["gpu"] is not None
    yield from (
        (f"gpu_{name}_{_GPU[name][0]}", {}, value * _GPU[name][1]) for name, value in (node["gpu"] or {}).items()
    )
    if node["clock_limit"]:
        yield "gpu_clock_limit_hertz", {}, node["clock_limit"] * 1e6
    for mount, (free, size) in node["disks"].items():
        yield from (("disk_free_bytes", {"mount": mount}, free), ("disk_size_bytes", {"mount": mount}, size))
    for interface, half in node["halves"].items():
        place = {"interface": interface, "port": PORT_OF.get(interface, "")}
        yield "fabric_up", place, half["is_up"]
        for name, counts in (("fabric_bytes_total", half["bytes"]), ("fabric_roce_bytes_total", half["roce_bytes"])):
            yield from ((name, place | {"direction": way}, n) for way, n in zip(("out", "in"), counts, strict=False))
        yield from (("fabric_roce_errors_total", place | {"kind": kind}, n) for kind, n in half["roce_errors"].items())
    for key, model, status, count in node["requests"]:
        yield "requests_total", {"key": key, "model": model, "status": status}, count
    for key, model, kind, count in node.get("tokens", ()):
        yield "tokens_total", {"key": key, "model": model, "kind": kind}, count
    if node["certificate_ends"]:
        yield "certificate_end_timestamp_seconds", {}, node["certificate_ends"]


def _replica_samples(replica: Replica) -> Iterator[Sample]:
    yield from (("replica_state", {"state": state}, state == replica["state"]) for state in cluster.STATES)
    if not (led := replica["led"]):
        return
    yield "replica_info", {"release": led["release"], "nodes": ",".join(led["nodes"])}, 1
    if led["deployed"] and replica["state"] == "serving":  # before that, the release may not be the accepted one
        yield "replica_deployed_timestamp_seconds", {"release": led["release"]}, led["deployed"]
    if watchdog := led["watchdog"]:
        yield "replica_restarts_total", {}, watchdog["restarts"]
        if last := watchdog["last_restart"]:
            yield "replica_last_restart_timestamp_seconds", {"reason": last["reason"]}, last["time"]


def _with_labels(labels: Mapping[str, object], samples: Iterable[Sample]) -> list[Sample]:
    return [(name, {**labels, **own}, value) for name, own, value in samples]


def render(settings: Settings, readings: cluster.Readings, is_planned: bool, lent: cluster.Lent) -> str:
    samples: list[Sample] = [
        ("node_lent", {"node": name}, True) if name in lent else ("node_up", {"node": name}, name in readings)
        for name in settings["nodes"]
    ]
    samples.append(("change_planned", {"node": settings["node"]}, is_planned))
    for name, reading in cluster.without_lent_links(readings, lent).items():
        own = (sample for sample in _node_samples(reading) if name not in lent or sample[0] in _OF_THE_GATEWAY)
        samples += _with_labels({"node": name}, own)
    for replica in cluster.replicas(settings, readings, lent):
        samples += _with_labels({"node": replica["node"], "model": replica["model"]}, _replica_samples(replica))
    lines = []
    for name, about in HELP.items():
        if rows := [f"gb10_{name}{{{_labels(labels)}}} {float(value)}" for of, labels, value in samples if of == name]:
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP gb10_{name} {about}", f"# TYPE gb10_{name} {kind}", *rows]
    return "\n".join([*lines, ""])


def relabelled(text: str, prefix: str, **labels: str) -> str:
    """Return another program's samples whose names have this prefix, with these labels added."""
    samples = re.findall(rf"^({prefix}[\w:]+)(?<!_created)(?:\{{(.*)\}})? (\S+)$", text, re.MULTILINE)
    return "".join(f"{name}{{{_labels(labels)}{',' * bool(own)}{own}}} {value}\n" for name, own, value in samples)
