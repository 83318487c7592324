"""Run real kernels and print what happened, one JSON line for each part.

Standard input is a JSON document with `request` (rank, world, address, port), `env` and `parts` (name to seconds).
Each part has a process of its own, because a CUDA error spoils a process and a stuck collective never returns.
This script measures; the controller judges.
"""

# mypy: disable-error-code="import-not-found, untyped-decorator"
from __future__ import annotations

import contextlib
import datetime
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
ALL_REDUCE_BYTES = 256 * 2**20
RENDEZVOUS_SECONDS = 90
tl: Any = None  # Triton looks a kernel's names up in its module


def device(request: Json) -> Json:
    import torch

    cuda = getattr(torch, "cuda", None)
    if cuda is None or not cuda.is_available():
        built_for = getattr(getattr(torch, "version", None), "cuda", None)
        build = f"built for CUDA {built_for}" if built_for else "built without CUDA"
        return {"state": "no_gpu", "detail": f"torch {getattr(torch, '__version__', '?')}, {build}"}
    capability = ".".join(map(str, cuda.get_device_capability()))
    return {"name": cuda.get_device_name(), "capability": capability, "torch": str(torch.__version__)}


def _product(dtype: Any, multiply: Callable[[Any, Any], Any], scale: float = 1.0) -> Json:
    """The worst element's error, as a share of the largest element of a float64 product made on the CPU."""
    import torch

    torch.manual_seed(0)
    errors = []
    for rows in (16, 512):  # decoding and prefill take different kernels
        a, b = torch.randn(rows, 1024).to(dtype), torch.randn(512, 1024).to(dtype)
        expected = a.double() @ b.double().t() * scale
        found = multiply(a.cuda(), b.cuda().t()).cpu().double()
        errors.append(float((found - expected).abs().max() / expected.abs().max()))
    return {"error": max(errors) if all(error < float("inf") for error in errors) else None}


def bf16(request: Json) -> Json:
    import torch

    return _product(torch.bfloat16, torch.matmul)


def _fp8_product(multiply: Callable[..., Any]) -> Json:
    import torch

    scale_a, scale_b = (torch.full((1, 1), value, device="cuda") for value in (0.5, 0.25))
    given = {"scale_a": scale_a, "scale_b": scale_b, "out_dtype": torch.bfloat16}
    return _product(torch.float8_e4m3fn, lambda a, b: multiply(a, b, **given), 0.5 * 0.25)


def fp8(request: Json) -> Json:
    import torch

    return _fp8_product(torch._scaled_mm)


def cutlass_fp8(request: Json) -> Json:
    import torch

    if "CutlassFP8ScaledMMLinearKernel" in os.environ.get("VLLM_DISABLED_KERNELS", ""):
        return {"state": "skipped", "detail": "VLLM_DISABLED_KERNELS turns it off"}
    try:
        from vllm import _custom_ops as ops

        major, minor = torch.cuda.get_device_capability()
        supported = ops.cutlass_scaled_mm_supports_fp8(major * 10 + minor)
    except (ImportError, AttributeError) as error:
        return {"state": "skipped", "detail": f"it cannot be imported ({error})"}
    if not supported:
        return {"state": "skipped", "detail": "vLLM does not claim support for this GPU"}
    return _fp8_product(ops.cutlass_scaled_mm)


def triton_compile(request: Json) -> Json:
    global tl
    cache = os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp()
    import torch
    import triton
    import triton.language

    tl = triton.language

    @triton.jit
    def double(source, target):  # type: ignore[no-untyped-def]  # Triton gives annotations a meaning of its own
        at = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(target + at, tl.load(source + at) * 2)

    values = torch.arange(1024, dtype=torch.float32)
    found = torch.zeros(1024).cuda()
    double[(4,)](values.cuda(), found)
    return {"correct": torch.equal(found.cpu(), values * 2), "compiled": len(list(Path(cache).rglob("*.cubin")))}


def clock(request: Json) -> Json:
    import torch

    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    query = ["nvidia-smi", "--query-gpu=clocks.sm", "--format=csv,noheader,nounits"]
    query.append(f"--id=GPU-{torch.cuda.get_device_properties(0).uuid}")

    def load(busy: Callable[[], bool]) -> None:
        while busy():
            for _ in range(20):
                torch.matmul(matrix, matrix)
            torch.cuda.synchronize()

    def sample() -> str:
        until = time.monotonic() + 0.7
        load(lambda: time.monotonic() < until)
        with subprocess.Popen(query, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as reader:
            load(lambda: reader.poll() is None)
            return reader.communicate()[0].strip()

    readings = [sample() for _ in range(3)]
    return {"mhz": max((int(text) for text in readings if text.isdigit()), default=None), "detail": readings[-1][:200]}


def transports(log: str) -> list[str]:
    """NCCL names the network of each connection (transport/net.cc) and of the communicator (init.cc)."""
    return sorted(set(re.findall(r"\] via NET/([^/\s]+)/", log) or re.findall(r"Using network (\S+)", log)))


def mapped_nccl(maps: str) -> list[str]:
    return sorted(set(re.findall(r"(/.*/libnccl\.so[.\d]*)(?: \(deleted\))?$", maps, re.MULTILINE)))


def nccl(request: Json) -> Json:
    log = Path(tempfile.mkdtemp(), "nccl.log")
    os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET", NCCL_DEBUG_FILE=str(log))
    import torch
    import torch.distributed as dist

    rank, world, rounds = request["rank"], request["world"], 10
    torch.cuda.set_device(0)
    dist.init_process_group(
        "nccl",
        init_method=f"tcp://{request['address']}:{request['port']}",
        rank=rank,
        world_size=world,
        timeout=datetime.timedelta(seconds=RENDEZVOUS_SECONDS),
    )
    data = torch.full((ALL_REDUCE_BYTES // 4,), rank + 1.0, device="cuda")
    dist.all_reduce(data)
    correct = bool((data == world * (world + 1) / 2).all())
    dist.all_reduce(data)  # brings the ranks into step
    torch.cuda.synchronize()
    began = time.monotonic()
    for _ in range(rounds):
        dist.all_reduce(data)
    torch.cuda.synchronize()
    seconds = (time.monotonic() - began) / rounds
    libraries = mapped_nccl(Path("/proc/self/maps").read_text())
    dist.destroy_process_group()
    text = log.read_text(errors="replace") if log.exists() else ""
    version = re.search(r"NCCL version (\S+)", text)
    return {
        "correct": correct,
        "gb_per_s": ALL_REDUCE_BYTES / seconds / 1e9 * 2 * (world - 1) / world,  # nccl-tests' bus bandwidth
        "transports": transports(text),
        "libraries": libraries,
        "version": version[1] if version else None,
    }


PARTS = {part.__name__: part for part in (device, nccl, bf16, fp8, cutlass_fp8, triton_compile, clock)}


def measure(name: str, request: Json) -> Json:
    try:
        return {"state": "done", **PARTS[name](request)}
    except Exception as error:
        return {"state": "crashed", "detail": f"{type(error).__name__}: {error}"}


def isolate(name: str, seconds: float, request: Json, env: dict[str, str]) -> Json:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "output")
        with log.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, __file__, name, json.dumps(request), result],
                env={**os.environ, **env, "TMPDIR": scratch},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            status = child.wait(seconds)
            how = signal.strsignal(-status) if status < 0 else f"status {status}"
            state, ending = "crashed", f"the process ended ({how})"
        except subprocess.TimeoutExpired:
            state, ending = "hung", f"no answer within {seconds:g} s"
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver cannot die
            child.wait(5)
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(result.read_text()))
        return {"state": state, "detail": "\n".join([ending, *log.read_text(errors="replace").splitlines()[-8:]])}


def main() -> None:
    if len(sys.argv) > 1:
        name, request, result = sys.argv[1:]
        Path(result).write_text(json.dumps(measure(name, json.loads(request))))
        os._exit(0)  # after a failed collective, torch's own shutdown can block
    given = json.load(sys.stdin)
    for name, seconds in given["parts"].items():
        found = isolate(name, seconds, given["request"], given["env"])
        print(json.dumps({"part": name, **found}), flush=True)
        if name == "device" and found["state"] != "done":
            return


if __name__ == "__main__":
    main()
