"""Made-up logs in the wording of the real programs, and the ways in which logs are saved."""

import gzip
import json

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import explain

NCCL = "spark2:811:840 [0] transport/net_ib.cc:301 NCCL WARN "
NO_MEMORY = "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)"
START = """\
(APIServer pid=7) INFO 03-04 10:00:00 [api_server.py:90] vLLM API server version 0.34.0
(APIServer pid=7) INFO 03-04 10:00:00 [utils.py:12] non-default args: {'middleware': ['my.errors.OnError: 1']}
/venv/torch/cuda/__init__.py:283: UserWarning:
    Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.
    Minimum and Maximum cuda capability supported by this version of PyTorch is (8.0) - (12.0)
WARNING 03-04 10:00:01 [ray_utils.py:3] Tensor parallel size (2) exceeds available GPUs (1).
WARNING 03-04 10:00:01 [import_utils.py:9] Module deep_gemm was found but failed to import
WARNING 03-04 10:00:01 [import_utils.py:9] Traceback (most recent call last):
WARNING 03-04 10:00:01 [import_utils.py:9]   File "/venv/deep_gemm/__init__.py", line 2, in <module>
WARNING 03-04 10:00:01 [import_utils.py:9] ImportError: libcudart.so.12: cannot open shared object file
ERROR 03-04 10:00:01 [moe.py:34] Failed to import Triton kernels. Error: No module named 'triton_kernels'
[    3.100000] mlx5_core 0000:01:00.0: Detected insufficient power on the PCIe slot (27W).
[  900.200000] NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)
spark1:811:811 [0] NCCL INFO NET/Plugin: Could not find: libnccl-net.so. dlopen error: no such file
spark1:811:811 [0] NCCL INFO Connected all rings, use ring PXN 0 GDR 0
Loading shards:  0% 0/2\rLoading shards: 50% 1/2\rLoading shards: 100% 2/2
INFO 03-04 10:00:05 [shm_broadcast.py:5] No available shared memory broadcast block found in 60 seconds.
"""
SERVING = """\
(APIServer pid=7) INFO:     Application startup complete.
(APIServer pid=7) INFO 03-04 10:00:06 [logger.py:4] Received request c-1: prompt: 'Why EADDRINUSE? ValueError: x'
(APIServer pid=7) INFO:     192.0.2.9:5000 - "POST /v1/chat/completions HTTP/1.1" 200 OK
(APIServer pid=7) ERROR 03-04 10:00:07 [serving.py:8] Could not render the request
(APIServer pid=7) ERROR 03-04 10:00:07 [serving.py:8] Traceback (most recent call last):
(APIServer pid=7) ERROR 03-04 10:00:07 [serving.py:8]   File "/venv/vllm/chat.py", line 3, in render
(APIServer pid=7) ERROR 03-04 10:00:07 [serving.py:8]     raise ValueError(text)
(APIServer pid=7) ERROR 03-04 10:00:07 [serving.py:8] ValueError: roles must alternate
(APIServer pid=7) INFO:     192.0.2.9:5000 - "POST /v1/chat/completions HTTP/1.1" 400 Bad Request
(APIServer pid=7) INFO:     192.0.2.9:5000 - "POST /v1/chat/completions HTTP/1.1" 200 OK
"""
STOP = """\
Stopping vllm-serve.service - vLLM...
(APIServer pid=7) INFO:     Shutting down
(APIServer pid=7) ERROR 03-04 10:00:20 [client.py:6] Engine core proc EngineCore died unexpectedly, shutting down.
(APIServer pid=7) asyncio.exceptions.CancelledError
vllm-serve.service: Deactivated successfully.
"""
AFTERMATH = """\
(APIServer pid=7) Traceback (most recent call last):
(APIServer pid=7)   File "/venv/vllm/utils.py", line 9, in wait_for_engine_startup
(APIServer pid=7)     raise RuntimeError(
(APIServer pid=7) RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}
"""


def crash(text, source="run()", at="10:00:10", process="Worker_TP0 pid=9"):
    lines = ["WorkerProc failed to start.", "Traceback (most recent call last):"]
    lines += ['  File "/venv/vllm/worker.py", line 5, in load', f"    {source}", "    ^^^^^", *text.split("\n")]
    return "".join(f"({process}) ERROR 03-04 {at} [executor.py:7] {line}\n" for line in lines)


def chain(first, second):
    return (
        f"{first}\n\nDuring handling of the above exception, another exception occurred:\n\n"
        f'Traceback (most recent call last):\n  File "/venv/a.py", line 1, in f\n    g()\n{second}'
    )


NINJA = chain(
    "subprocess.CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1.",
    "RuntimeError: Ninja build failed. Ninja output:\nFAILED: moe.cuda.o\n{}\nninja: build stopped: subcommand failed.",
)
FAULTS = [
    ("memory-exhausted", "[ 950.100000] Out of memory: Killed process 99 (VLLM::Worker) total-vm:9kB\n"),
    ("memory-not-free", crash("ValueError: Free memory (9/121 GiB) is less than desired GPU memory utilization (0.9)")),
    ("cuda-out-of-memory", crash("torch.AcceleratorError: CUDA error: out of memory")),
    ("cuda-out-of-memory", crash("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")),
    ("driver-out-of-memory", f"[ 950.100000] {NO_MEMORY}\n[ 951.100000] NVRM: Xid (PCI:000f:01:00): 43, pid=9\n"),
    ("loader-budget", crash("RuntimeError: buffer_size (9 B) exceeds device memory budget (4 B)")),
    ("memory-profiling", crash("AssertionError: Error in memory profiling. Initial free memory 8 GiB, now 9 GiB.")),
    ("shared-memory-limit", crash("triton.runtime.OutOfResources: out of resource: shared memory, Required: 131072")),
    (
        "fp4-gemm",
        crash("RuntimeError: [FP4 gemm Runner] Failed to run cutlass FP4 gemm on sm120. Error: Error Internal"),
    ),
    ("fp4-gemm", crash("RuntimeError: Error Internal", "torch.ops._C.cutlass_scaled_fp4_mm(out, a, b)")),
    ("torch-abi", crash("ImportError: _C.abi3.so: undefined symbol: _ZN3c104cuda9SetDeviceEi")),
    ("wrong-gid", NCCL + "Call to ibv_modify_qp failed with 22 Invalid argument, on dev rocep1s0f0:1\n"),
    ("slow-rank", crash("RuntimeError: Application timeout caused pair closure")),
    ("compile-out-of-memory", crash(NINJA.replace("{}", "Killed"))),
    ("compile-out-of-memory", crash(NINJA.replace("FAILED: ", "FAILED: [code=137] "))),
    ("kv-cache-too-small", crash("ValueError: No available memory for the cache blocks. Try increasing it.")),
    ("kv-cache-too-small", crash("ValueError: Based on the memory, the estimated maximum model length is 912.")),
    ("ray-memory-monitor", crash("ray.exceptions.OutOfMemoryError: 1 worker(s) were killed")),
    ("wrong-cuda-wheel", crash("ImportError: libcudart.so.12: cannot open shared object file: No such file")),
    (
        "wrong-cuda-wheel",
        "WARNING 03-04 10:00:09 [x.py:1] Failed to import from vllm._C: ImportError('libtorch_cuda.so: cannot open')\n"
        + crash("AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'"),
    ),
    ("no-kernel-image", crash("torch.AcceleratorError: CUDA error: no kernel image is available for execution")),
    ("ptx-too-new", crash("torch.AcceleratorError: CUDA error\nSearch for `cudaErrorUnsupportedPtxVersion' in docs")),
    ("cutlass-fp8", crash("RuntimeError: Error Internal", "torch.ops._C.cutlass_scaled_mm(out, a, b)")),
    ("cutlass-fp8", "This kernel only supports sm120.\n" + crash("RuntimeError: CUDA error: launch failure")),
    ("fp4-moe-backend", crash("RuntimeError: Failed to initialize cutlass TMA WS grouped gemm. Error: Error Internal")),
    ("missing-sm100-symbol", crash("ImportError: _C.abi3.so: undefined symbol: _Z20cutlass_moe_mm_sm100RN2at")),
    (
        "old-ptxas",
        crash(
            "triton.runtime.errors.PTXASError: PTXAS error: Internal Triton PTX codegen error\n`ptxas` stderr:\n"
            "ptxas fatal   : Value 'sm_121a' is not defined for option 'gpu-name'"
        ),
    ),
    ("missing-build-tools", "/tmp/x/main.c:5:10: fatal error: Python.h: No such file or directory\n"),
    ("missing-build-tools", crash("ModuleNotFoundError: No module named 'triton'")),
    ("flashinfer-mismatch", crash("RuntimeError: flashinfer-cubin version (1) does not match flashinfer version (2)")),
    ("garbled-answers", "fatal: [spark1]: FAILED! => The model answers wrongly. After 'a' it said '!!!!'\n"),
    ("mtu-mismatch", NCCL + "NET/IB: Got completion from peer with status=IBV_WC_RETRY_EXC_ERR(12) opcode=0\n"),
    ("mtu-mismatch", NCCL + "NET/IB : Got completion with error 12, opcode 0, len 0\n"),
    ("gid-changed", NCCL + "NET/IB : rocep1s0f0:1 GID table changed\n" + NCCL + "status=IBV_WC_RETRY_EXC_ERR(12)\n"),
    ("gid-changed", NCCL + "Call to ibv_modify_qp failed with 61 No data available, on dev rocep1s0f0:1\n"),
    ("ring-wrong-port", NCCL + "Call to ibv_modify_qp failed with 110 Connection timed out, on dev rocep1s0f0:1\n"),
    ("nccl-mismatch", NCCL + "Message truncated : received 512 bytes instead of 256\n"),
    (
        "stuck-collective",
        "[rank1]:[E304 10:00:10.123456789 ProcessGroupNCCL.cpp:6] Watchdog caught collective operation timeout: Work\n"
        "terminate called after throwing an instance of 'c10::DistBackendError'\nFatal Python error: Aborted\n",
    ),
    ("gloo-interface", crash("RuntimeError: [enforce fail at device.cc:8] ifa. Unable to find address for: eth0")),
    ("gloo-interface", crash("RuntimeError: Gloo connectFullMesh failed with [pair.cc:1] no error")),
    ("ray-address", "(autoscaler +9s) Error: No available node types can fulfill resource request {'GPU': 1.0}.\n"),
    ("ray-address", crash("RuntimeError: Every node should have a unique IP address. Got 2 nodes")),
    ("kernel-cma", NCCL + "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory\n"),
    ("kernel-cma", "CmaTotal:              0 kB\nCmaFree:          81920 kB\n"),
    ("connectx-gone", "[ 950.100000] cx7-pcie-hotplug MTKP0001:00: Cable removal\n"),
    ("driver-mismatch", "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n"),
    ("driver-mismatch", "Failed to initialize NVML: Driver/library version mismatch\n"),
    ("no-tokens", "vLLM says that it is healthy, but a request fails: timed out.\n"),
    ("clean-exit", "vllm.EngineDeadError: EngineCore encountered an issue.\nvllm.service: Deactivated successfully.\n"),
    ("leftover-rank", crash("torch.distributed.DistNetworkError: port: 29501, code: -98, name: EADDRINUSE")),
    ("address-not-ready", crash("zmq.error.ZMQError: Cannot assign requested address (addr='tcp://192.0.2.1:5')")),
    ("slow-start", crash("TimeoutError: Timed out waiting for engine core processes to start.")),
    (
        "heads-not-divisible",
        crash(
            "pydantic_core._pydantic_core.ValidationError: 1 validation error for VllmConfig\n"
            "  Value error, Total number of attention heads (64) must be divisible by tensor parallel size (3)."
        ),
    ),
    ("model-files-missing", crash(chain("OSError: offline", "huggingface_hub.errors.LocalEntryNotFoundError: no"))),
    ("model-too-new", crash(chain("KeyError: 'g5'", "ValueError: Transformers does not recognize this architecture."))),
    ("vocab-download", crash("openai_harmony.HarmonyError: error downloading or loading vocab file: failed")),
    ("ranks-differ", "vllm serve: error: argument --speculative-config: Value {a:1} cannot be converted to loads\n"),
]
WARNINGS = [
    ("tcp-fallback", "spark1:811:811 [0] NCCL INFO NET/IB : No device found.\n"),
    ("tcp-fallback", "spark1:811:811 [0] NCCL INFO Using network Socket\n"),
    ("slow-link", " #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec]\n 65536      5000   13.10   12.90   0.02\n"),
    ("stuck-clock", "The GPU is 96% busy at only 750 MHz: its power state is stuck.\n"),
]


def _each(write):
    return lambda text: "".join(f"{write(line)}\n" for line in text.split("\n")[:-1]).encode()


def _coloured(line):
    return "\x1b[1;36m" + line.replace(": ", ":\x1b[0m ").replace(") ", ")\x1b[0;0m ")


def _journal_json(message):
    return json.dumps({"__REALTIME_TIMESTAMP": "1772618400000000", "MESSAGE": message}, separators=(",", ":"))


FORMS = {
    "plain": str.encode,
    "colour": _each(_coloured),
    "syslog": _each("Mar 04 10:00:00 spark1 vllm[7]: {}".format),
    "short-iso": _each("2026-03-04T10:00:00+0100 spark1 gb10-node[7]: {}".format),
    "short-unix": _each("1772618400.000001 spark1 bash[7]: {}".format),
    "journal json": _each(_journal_json),
    "journal json with colour": _each(lambda line: _journal_json(list(_coloured(line).encode()))),
    "docker": _each("2026-03-04T10:00:00.123456789Z {}".format),
    "json-file": _each(lambda line: json.dumps({"log": _coloured(line) + "\n", "time": "2026-03-04T10:00:00.1Z"})),
    "compose": _each("vllm-head-1  | {}".format),
    "ray": _each("\x1b[36m(RayWorkerWrapper pid=3, ip=192.0.2.2)\x1b[0m {}".format),
    "unknown prefix": _each("<spark1> {}".format),
    "no indentation": _each(lambda line: " ".join(filter(None, line.split(" "))) if "] " in line else line),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "stray bytes": lambda text: text.encode().replace(b"\n", b"\n\0\xff\xfe"),
    "gzip in two parts": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
}


def told(*logs):
    given = [log if isinstance(log, bytes) else log.encode() for log in logs]
    return explain.conclude([explain.scan(f"log{number}", [log]) for number, log in enumerate(given)])
