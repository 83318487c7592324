"""The options of `vllm serve`. Those that the imitation has no use for are accepted and ignored."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

# The real options by kind; the file is written when the wheel is built.
OPTIONS = Path(__file__).with_name("options.json")


def _length(text: str) -> int:
    """Read a length such as 512, 32k or 32K. Zero stands for the model's own."""
    if text in ("auto", "-1"):
        return 0
    factor = {"k": 1000, "K": 1024, "m": 1000**2, "M": 1024**2}.get(text[-1:])
    return int(float(text[:-1]) * factor) if factor else int(text)


class ServeSubcommand:
    def subparser_init(self, subparsers: Any) -> None:
        real, key = json.loads(OPTIONS.read_text()), os.environ.get("VLLM_API_KEY")
        options: dict[str, dict[str, Any]] = {
            **{name: {"action": argparse.BooleanOptionalAction} for name in real["switches"]},
            **{name: {"action": "store_true"} for name in real["flags"]},
            **{name: {"nargs": "+"} for name in real["lists"]},
            **{name: {"nargs": "?"} for name in real["values"]},
            "host": {"default": "0.0.0.0"},
            "port": {"type": int, "default": 8000},
            "api-key": {"nargs": "+", "default": [key] if key else []},
            "tensor-parallel-size": {"type": int, "default": 1},
            "pipeline-parallel-size": {"type": int, "default": 1},
            "distributed-executor-backend": {"choices": ["ray", "mp", "uni"]},
            "gpu-memory-utilization": {"type": float, "default": 1.0},
            "max-model-len": {"type": _length, "default": 0},
            "max-num-seqs": {"type": int, "default": 1024},
            "shutdown-timeout": {"type": float, "default": 0},
            "nnodes": {"type": int, "default": 1},
            "node-rank": {"type": int, "default": 0},
            "master-addr": {"default": "127.0.0.1"},
            "master-port": {"type": int, "default": 29501},
        }
        parser = subparsers.add_parser("serve", allow_abbrev=False)
        parser.add_argument("model_tag", type=Path)
        for name, how in options.items():
            aliases = [short for short, full in real["aliases"].items() if full == name]
            parser.add_argument(f"--{name}", *(f"--{a}" if "-" in a else f"-{a}" for a in aliases), **how)

    def validate(self, options: argparse.Namespace) -> None:
        if options.enable_auto_tool_choice and not options.tool_call_parser:
            raise TypeError("--enable-auto-tool-choice requires --tool-call-parser")
