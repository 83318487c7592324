"""The steps of an acceptance run, and its report. Each step is one of the other commands."""

from __future__ import annotations

import io
import json
import tarfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
FORMAT = 1
_POLL_SECONDS = 5


@dataclass(frozen=True)
class Step:
    name: str
    shows: str
    ok: bool
    seconds: float
    result: Json


@dataclass(frozen=True)
class Cluster:
    gb10: Callable[[Sequence[str]], tuple[int, Json]]  # a command's exit status and JSON
    kill_rank: Callable[[], None]
    patience: float  # seconds that a start may take


def _recovery(cluster: Cluster) -> tuple[int, Json]:
    """It counts once the watchdog has noted a restart and the cluster serves."""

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


def _traffic(cluster: Cluster) -> tuple[int, Json]:
    """`gb10 status` passes with an idle half, and without RDMA. A replica of one node has nothing to send."""
    code, status = cluster.gb10(["status"])
    spanning = [each for each in status.get("replicas", ()) if len(each["nodes"]) > 1]
    return code or int(any(not each["roce"] or each["roce"]["halves"] != "both" for each in spanning)), status


def _while_stopped(cluster: Cluster) -> tuple[int, Json]:
    """The model is stopped on purpose, so that it does not serve is no failure. A waived probe shows nothing."""
    code, report = cluster.gb10(["check", "--bandwidth"])
    failed = {each["check"] for each in report.get("findings", ()) if each["status"] in ("fail", "unknown")}
    probed = any(each["check"] == "gpu_probe" and each["status"] == "ok" for each in report.get("findings", ()))
    return (0 if failed == {"serving"} else code) or int(not probed), report


def steps(cluster: Cluster, scratch: Path) -> Iterator[Step]:
    """A step that needs a serving model is left out when there is none. The doctor always comes last."""

    def step(name: str, shows: str, work: Callable[[], tuple[int, Json]]) -> Step:
        start = time.monotonic()
        code, result = work()
        return Step(name, shows, not code, round(time.monotonic() - start, 1), _without_keys(result))

    def command(name: str, shows: str, *words: str) -> Step:
        return step(name, shows, lambda: cluster.gb10(words))

    yield (installed := command("install", "the fabric, NCCL for sm_121, the release, a known answer", "up"))
    if installed.ok:
        yield step("traffic", "RoCE traffic on both halves", lambda: _traffic(cluster))
        yield command("speed", "ten tasks and tokens per second", "bench", f"--output={scratch / 'bench.json'}")
        yield command("serving-checks", "the mapped NCCL, every file's hash", "check", "--files")
        yield command("stop", "that all ranks end", "stop")
    shows = "kernels on the GPU, the all-reduce, each half's bandwidth"
    yield step("gpu-checks", shows, lambda: _while_stopped(cluster))
    if installed.ok:
        yield (restarted := command("restart", "that the memory came back, and a warm start", "up"))
        if restarted.ok:
            yield step("recovery", "a killed rank, brought back by the watchdog", lambda: _recovery(cluster))
    yield command("doctor", "the nodes' journals", "doctor", f"--bundle={scratch / 'doctor.tar.gz'}")


def _without_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_keys(entry) for name, entry in value.items() if name != "api_key"}
    return [_without_keys(entry) for entry in value] if isinstance(value, list) else value


def line(step: Step) -> str:
    return f"{'ok' if step.ok else 'FAILED':7}{step.name:15}{step.seconds:6.0f} s  {step.shows}"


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
