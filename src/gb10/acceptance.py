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
        yield command("traffic", "RoCE traffic on both halves", "status")
        yield command("speed", "ten tasks and tokens per second", "bench", f"--output={scratch / 'bench.json'}")
        yield command("serving-checks", "the mapped NCCL, every file's hash", "check", "--files")
        yield command("stop", "that all ranks end", "stop")
    yield command("gpu-checks", "kernels on the GPU, the all-reduce, each half's bandwidth", "check", "--bandwidth")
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
