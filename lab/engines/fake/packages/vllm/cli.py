"""`vllm serve`. Options that the imitation has no use for are accepted and logged."""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path

from . import __version__, model, rank
from .executor import shape
from .log import log
from .server import serve


def main() -> int:
    """Run the API server or a headless rank."""
    options, others = _parser().parse_known_args([_normalise(word) for word in sys.argv[1:]])
    log(f"vLLM server version {__version__}")
    log(f"other args: {json.dumps(others)}")
    _validate(options)
    if options.headless:
        return rank.run((options.master_addr, options.master_port), options.node_rank, options.model, shape(options))
    try:
        asyncio.run(serve(options))
    except Exception as error:
        raise RuntimeError("Engine core initialization failed. See root cause above.") from error
    return 0


def _normalise(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word


def _length(text: str) -> int:
    """Read a length such as 512, 32k or 32K. Zero stands for the model's own."""
    if text in ("auto", "-1"):
        return 0
    factor = {"k": 1000, "K": 1024, "m": 1000**2, "M": 1024**2}.get(text[-1:])
    return int(float(text[:-1]) * factor) if factor else int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vllm", allow_abbrev=False)
    parser.add_argument("-v", "--version", action="version", version=__version__)
    add = parser.add_subparsers(required=True).add_parser("serve", allow_abbrev=False).add_argument
    key = os.environ.get("VLLM_API_KEY")
    add("model", type=Path)
    add("--served-model-name", nargs="+")
    add("--host", default="0.0.0.0")
    add("--port", type=int, default=8000)
    add("--api-key", nargs="+", default=[key] if key else [])
    add("--tensor-parallel-size", "-tp", type=int, default=1)
    add("--pipeline-parallel-size", "-pp", type=int, default=1)
    add("--distributed-executor-backend", choices=["ray", "mp", "uni"])
    add("--gpu-memory-utilization", type=float, default=1.0)
    add("--max-model-len", type=_length, default=0)
    add("--max-num-seqs", type=int, default=1024)
    add("--shutdown-timeout", type=float, default=0)
    add("--nnodes", type=int, default=1)
    add("--node-rank", type=int, default=0)
    add("--master-addr", default="127.0.0.1")
    add("--master-port", type=int, default=29501)
    add("--headless", action="store_true")
    return parser


def _validate(options: argparse.Namespace) -> None:
    config = model.read_config(options.model)
    heads, tensor = config["num_attention_heads"], options.tensor_parallel_size
    if heads % tensor:
        raise ValueError(
            f"Total number of attention heads ({heads}) must be divisible by tensor parallel size ({tensor})."
        )
    longest = config.get("max_position_embeddings", 2048)
    options.max_model_len = options.max_model_len or longest
    if options.max_model_len > longest:
        raise ValueError(
            f"User-specified max_model_len ({options.max_model_len}) is greater than the derived one ({longest})."
        )
    if not 0 < options.gpu_memory_utilization <= 1:
        raise ValueError(f"gpu_memory_utilization must be above 0 and at most 1, got {options.gpu_memory_utilization}.")
    if options.nnodes > 1 and options.distributed_executor_backend == "ray":
        raise ValueError("nnodes > 1 can only be set when the distributed executor backend is mp.")
    if options.headless != (options.node_rank > 0):
        raise ValueError("Every node above rank 0, and no other, must be started with --headless.")
