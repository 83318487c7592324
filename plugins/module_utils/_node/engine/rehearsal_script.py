"""Runs in a release's Python with the arguments of `vllm`, and takes the steps of a start that need no GPU.

vLLM's internals move between versions. Only what vLLM itself says against the input is a refusal; an entry point
that is gone, or a failure that the missing GPU or network may have caused, leaves its step unchecked.
"""

from __future__ import annotations

import compileall
import contextlib
import importlib
import io
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

MARK = "gb10-rehearsal: "
END = {"step": "end"}
IMPORTS = "imports.json"
_CIRCUMSTANCES = re.compile(
    r"CUDA (error|driver|unknown|init)|No CUDA|CUDA_VISIBLE_DEVICES|Invalid device id|active driver|NVML|libcuda\.so"
    r"|NVIDIA driver|infer device type|supported (in|on) cpu|failed to be inspected|allocate memory|MemoryError"
    r"|No space left|offline mode|OfflineMode|LocalEntryNotFound|couldn't connect|is unreachable|name resolution"
    # In errors of these kinds, any word about the GPU is more likely to be about its absence than about the input.
    r"|on current platform|^(Runtime|Assertion|Index|Attribute)Error: .*\b(cuda|gpus?|devices?)\b",
    re.IGNORECASE,
)


class Unreachable(Exception):
    """This vLLM does not have what we look for."""


class Refused(Exception):
    """vLLM has said no in another way than by an error of its own."""


def say(step: str, verdict: str, text: str = "") -> None:
    print(f"\n{MARK}{json.dumps({'step': step, 'verdict': verdict, 'text': text})}", flush=True)


def find(name: str, *modules: str) -> Any:
    """`name` from the first of the modules that has it."""
    for module in modules:
        try:
            return getattr(importlib.import_module(module), name)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
        except AttributeError as error:
            if error.name != name:
                raise
    raise Unreachable(f"This vLLM has no {name} in {' or '.join(modules)}.")


def _words(error: BaseException) -> str:
    text = str(error) if isinstance(error, (Refused, Unreachable)) else f"{type(error).__name__}: {error}"
    noise = r"\[type=\w+, input_value=.*|For further information visit \S+|Supported architectures: .*"
    return " ".join(re.sub(noise, "", text).split())


def _verdict(error: BaseException, refusals: tuple[type[Exception], ...]) -> str:
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    if any(_CIRCUMSTANCES.search(_words(link)) for link in chain):
        return "unchecked"
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    ours = trace is not None and trace.tb_frame.f_globals is globals()
    # The tokenizers library raises a bare Exception.
    theirs = not ours and (isinstance(error, refusals) or type(error) is Exception)
    return "refused" if theirs or isinstance(error, Refused) else "unchecked"


def step(name: str, work: Callable[[], None], *refusals: type[Exception]) -> bool:
    try:
        work()
    except (Exception, SystemExit) as error:
        say(name, _verdict(error, refusals), _words(error))
        return False
    say(name, "accepted")
    return True


class Start:
    """The steps in vLLM's own order. Each leaves what the next needs."""

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments

    def load(self) -> None:
        importlib.import_module("vllm")
        with contextlib.suppress(Unreachable, AttributeError):
            # The parser's defaults ask for a platform, and a CUDA build finds none on a machine without a GPU.
            if find("current_platform", "vllm.platforms").is_unspecified():
                platform = find("CpuPlatform", "vllm.platforms.cpu")()
                vars(sys.modules["vllm.platforms"]).update(_current_platform=platform, current_platform=platform)
        with contextlib.suppress(Unreachable):
            find("ServeSubcommand", "vllm.entrypoints.cli.serve")

    def parse(self) -> None:
        command = find("ServeSubcommand", "vllm.entrypoints.cli.serve")()
        parser = find("FlexibleArgumentParser", "vllm.utils.argparse_utils", "vllm.utils")(prog="vllm")
        command.subparser_init(parser.add_subparsers(dest="subparser"))
        sys.argv = ["vllm", *self.arguments]
        with contextlib.redirect_stderr(io.StringIO()) as said:
            try:
                self.options = parser.parse_args(self.arguments)
            except SystemExit:
                raise Refused(said.getvalue().split(": error: ", 1)[-1]) from None
        command.validate(self.options)
        self.options.model = getattr(self.options, "model_tag", None) or self.options.model

    def tool_parser(self) -> None:
        manager = find("ToolParserManager", "vllm.tool_parsers", "vllm.entrypoints.openai.tool_parsers")
        if self.options.tool_parser_plugin:
            manager.import_tool_parser(self.options.tool_parser_plugin)
        manager.get_tool_parser(self.options.tool_call_parser)

    def variables(self) -> None:
        known = find("environment_variables", "vllm.envs")
        if unknown := sorted(name for name in os.environ if name.startswith("VLLM_") and name not in known):
            say("variables", "unknown", ", ".join(unknown))
        # Newer versions do not start with some variables that they have dropped.
        for owner in (find("current_platform", "vllm.platforms"), sys.modules["vllm.envs"]):
            if hasattr(owner, "validate_environ"):
                owner.validate_environ(getattr(self.options, "fail_on_environ_validation", False))
                return

    def configure(self) -> None:
        engine = find("AsyncEngineArgs", "vllm.engine.arg_utils").from_cli_args(self.options)
        with contextlib.suppress(Unreachable):  # a speculator's folder names the model that is really served
            override = find("maybe_override_with_speculators", "vllm.transformers_utils.config")
            engine.model, engine.tokenizer, *_ = override(
                model=engine.model, tokenizer=engine.tokenizer, trust_remote_code=engine.trust_remote_code
            )
        self.config = engine.create_model_config()

    def divide(self) -> None:
        """Have the model judge the parallel sizes. They are set afterwards, since the class would look for GPUs."""
        sizes = find("ParallelConfig", "vllm.config")()
        for name in ("tensor_parallel_size", "pipeline_parallel_size", "enable_expert_parallel"):
            setattr(sizes, name, getattr(self.options, name))
        self.config.verify_with_parallel_config(sizes)

    def tokenize(self) -> None:
        if not self.config.skip_tokenizer_init:
            find("cached_tokenizer_from_config", "vllm.tokenizers", "vllm.transformers_utils.tokenizer")(self.config)


def rehearse(arguments: list[str]) -> None:
    start = Start(arguments)
    if not step("import", start.load, Exception):
        return
    parsed = step("arguments", start.parse, ValueError, TypeError, OSError)
    if not parsed:
        start.options = None
    step("variables", start.variables, ValueError)
    if getattr(start.options, "enable_auto_tool_choice", False):
        step("tool parser", start.tool_parser, KeyError)
    bad_files = (ValueError, KeyError, OSError, RuntimeError)
    if parsed and step("model", start.configure, *bad_files):
        if start.options.tensor_parallel_size * start.options.pipeline_parallel_size > 1:
            step("split", start.divide, ValueError, NotImplementedError)
        step("tokenizer", start.tokenize, *bad_files)


def warm() -> None:
    """Leave the bytecode of what a start imports in the release's cache, if the gate has left a list for that."""
    listed = Path.home() / IMPORTS
    if not listed.exists():
        return
    for source in json.loads(listed.read_bytes()):
        compileall.compile_file(source, quiet=2)
    for module in ("entrypoints.cli.main", "v1.engine.async_llm", "v1.engine.core", "v1.worker.gpu_worker"):
        with contextlib.suppress(Exception):  # for the modules that are new in this version
            importlib.import_module(f"vllm.{module}")


if __name__ == "__main__":
    rehearse(sys.argv[1:])
    print(MARK + json.dumps(END), flush=True)
    warm()
    os._exit(0)  # a thread that an import has started must not hold the gate up
