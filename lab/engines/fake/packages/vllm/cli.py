"""`vllm serve`."""

import argparse
import asyncio
import sys

from . import __version__, rank
from .engine.arg_utils import AsyncEngineArgs
from .entrypoints.cli.serve import ServeSubcommand
from .executor import shape
from .log import log
from .server import serve
from .tokenizers import cached_tokenizer_from_config
from .utils.argparse_utils import FlexibleArgumentParser


def main() -> int:
    """Run the API server or a headless rank."""
    parser, command = FlexibleArgumentParser(prog="vllm", allow_abbrev=False), ServeSubcommand()
    parser.add_argument("-v", "--version", action="version", version=__version__)
    command.subparser_init(parser.add_subparsers(required=True))
    options = parser.parse_args(sys.argv[1:])
    command.validate(options)
    options.model = options.model_tag
    log(f"vLLM server version {__version__}")
    _configure(options)
    if options.headless:
        return rank.run((options.master_addr, options.master_port), options.node_rank, options.model, shape(options))
    try:
        asyncio.run(serve(options))
    except Exception as error:
        raise RuntimeError("Engine core initialization failed. See root cause above.") from error
    return 0


def _configure(options: argparse.Namespace) -> None:
    config = AsyncEngineArgs.from_cli_args(options).create_model_config()
    if not config.skip_tokenizer_init:
        cached_tokenizer_from_config(config)
    options.max_model_len = config.max_model_len
    config.verify_with_parallel_config(options)
    if not 0 < options.gpu_memory_utilization <= 1:
        raise ValueError(f"gpu_memory_utilization must be above 0 and at most 1, got {options.gpu_memory_utilization}.")
    if options.nnodes > 1 and options.distributed_executor_backend == "ray":
        raise ValueError("nnodes > 1 can only be set when the distributed executor backend is mp.")
    if options.headless != (options.node_rank > 0):
        raise ValueError("Every node above rank 0, and no other, must be started with --headless.")
