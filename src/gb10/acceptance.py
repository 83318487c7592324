"""The steps of an acceptance run, and its report. Each step runs other `gb10` commands."""

import io
import json
import tarfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from . import start_times

Json = dict[str, Any]
FORMAT = 1
_POLL_SECONDS = 5
# instanttensor buffers the largest tensor in at most half of the free memory. We estimate that at up to 4 GiB.
_LOADER_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Step:
    name: str
    shows: str
    ok: bool
    seconds: float
    result: Json


@dataclass(frozen=True)
class Cluster:
    gb10: Callable[[Sequence[str]], tuple[int, Json]]  # runs a command; returns its exit status and JSON
    kill_rank: Callable[[], None]
    patience: float  # seconds that a start may take
    other_loader: Sequence[str] = ()  # the options that load with instanttensor; none if the inventory names a loader


def _timed_start(cluster: Cluster, *options: str) -> tuple[int, Json]:
    """Run `gb10 up`, and add the phases of each server's start from its log."""
    since = datetime.now().isoformat(timespec="seconds")
    code, result = cluster.gb10(["up", *options])
    lines = cluster.gb10(["logs", f"--since={since}"])[1].get("lines", ())
    return code, result | {"starts": start_times.last_start_phases(lines)}


def _compare_loaders(cluster: Cluster, default: Json) -> tuple[int, Json]:
    """Start once with instanttensor and then with the default loader again, or report why that cannot be tried."""
    nodes = cluster.gb10(["status"])[1].get("nodes", {})
    short = [name for name, node in nodes.items() if (node.get("memory") or {}).get("available", 0) < _LOADER_BYTES]
    if not cluster.other_loader:
        return 0, {"not_tried": "the inventory names a load-format"}
    if short:
        return 0, {"not_tried": f"{', '.join(short)} can spare less than {_LOADER_BYTES // 2**30} GiB"}
    failed, tried = _timed_start(cluster, *cluster.other_loader)
    code, _ = cluster.gb10(["up"])
    # After a failure, the last start in the log is the return to the default loader.
    tried |= {"starts": {}} if failed else {}
    results = {"default": default, "instanttensor": tried}
    seconds = {name: start_times.loading_seconds(result["starts"]) for name, result in results.items()}
    return failed or code, {"weights_seconds": seconds, "instanttensor": tried}


def _check_recovery(cluster: Cluster) -> tuple[int, Json]:
    """Kill a rank, and wait until the watchdog has recorded a restart and the cluster serves."""

    def restarts(status: Json) -> list[Any]:
        return [node.get("last_restart") for node in status.get("nodes", {}).values()]

    before, deadline = restarts(cluster.gb10(["status"])[1]), time.monotonic() + cluster.patience
    cluster.kill_rank()
    while True:
        code, status = cluster.gb10(["status"])
        if not code and restarts(status) != before:
            return 0, status
        if time.monotonic() > deadline:
            return 1, status
        time.sleep(_POLL_SECONDS)


def _check_traffic(cluster: Cluster) -> tuple[int, Json]:
    """Require RoCE traffic on both halves in each multi-node replica. `gb10 status` alone does not require it."""
    code, status = cluster.gb10(["status"])
    spanning = [each for each in status.get("replicas", ()) if len(each["nodes"]) > 1]
    return code or int(any(not each["roce"] or each["roce"]["halves"] != "both" for each in spanning)), status


def _check_while_stopped(cluster: Cluster) -> tuple[int, Json]:
    """Run the checks while the model is stopped. Only `serving` may fail, and the GPU probe has to have run."""
    code, report = cluster.gb10(["check", "--bandwidth"])
    failed = {each["check"] for each in report.get("findings", ()) if each["status"] in ("fail", "unknown")}
    probed = any(each["check"] == "gpu_probe" and each["status"] == "ok" for each in report.get("findings", ()))
    return (0 if failed == {"serving"} else code) or int(not probed), report


def steps(cluster: Cluster, scratch: Path) -> Iterator[Step]:
    """Run the steps, ending with `gb10 doctor`. Steps that need a serving model are skipped if none serves."""

    def step(name: str, shows: str, work: Callable[[], tuple[int, Json]]) -> Step:
        start = time.monotonic()
        code, result = work()
        return Step(name, shows, not code, round(time.monotonic() - start, 1), _without_api_keys(result))

    def command(name: str, shows: str, *words: str) -> Step:
        return step(name, shows, lambda: cluster.gb10(words))

    shows = "the fabric, NCCL for sm_121, the release, a known answer"
    yield (installed := step("install", shows, lambda: _timed_start(cluster)))
    if installed.ok:
        yield step("traffic", "RoCE traffic on both halves", lambda: _check_traffic(cluster))
        yield command("speed", "ten tasks and tokens per second", "bench", f"--output={scratch / 'bench.json'}")
        yield command("serving-checks", "the mapped NCCL, every file's hash", "check", "--files")
        yield command("stop", "that all ranks end", "stop")
    shows = "kernels on the GPU, the all-reduce, each half's bandwidth"
    yield step("gpu-checks", shows, lambda: _check_while_stopped(cluster))
    if installed.ok:
        yield (
            restarted := step("restart", "that the memory came back, and a warm start", lambda: _timed_start(cluster))
        )
        if restarted.ok:
            yield step("recovery", "a killed rank, brought back by the watchdog", lambda: _check_recovery(cluster))
            yield step(
                "loaders",
                "the default loader beside instanttensor",
                lambda: _compare_loaders(cluster, restarted.result),
            )
    yield command("doctor", "the nodes' journals", "doctor", f"--bundle={scratch / 'doctor.tar.gz'}")


def _without_api_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_api_keys(entry) for name, entry in value.items() if name != "api_key"}
    return [_without_api_keys(entry) for entry in value] if isinstance(value, list) else value


def line(step: Step) -> str:
    """Format a step's outcome and timings for the summary."""
    notes = [f"not tried, since {step.result['not_tried']}"] if "not_tried" in step.result else []
    for name, start in step.result.get("starts", {}).items():
        notes.append(f"{name}: " + ", ".join(f"{phase} {took:.0f} s" for phase, took in start["phases"].items()))
    notes += [f"{name}: {took} s to load" for name, took in step.result.get("weights_seconds", {}).items() if took]
    head = f"{'ok' if step.ok else 'FAILED':7}{step.name:15}{step.seconds:6.0f} s  {step.shows}"
    return "\n".join([head, *(" " * 32 + note for note in notes)])


def write_report(path: Path, done: Sequence[Step], scratch: Path) -> None:
    documents = {
        "summary.txt": "\n".join(map(line, done)) + "\n",
        "steps.json": json.dumps({"format": FORMAT, "steps": [vars(step) for step in done]}, indent=2) + "\n",
    }
    with tarfile.open(path, "x:gz") as archive:
        files = {name: text.encode() for name, text in documents.items()}
        for name, data in (files | {file.name: file.read_bytes() for file in scratch.iterdir()}).items():
            entry = tarfile.TarInfo(f"gb10-acceptance/{name}")
            entry.size, entry.mtime = len(data), int(time.time())
            archive.addfile(entry, io.BytesIO(data))
