"""Refuse arguments and variables too long for Linux, which would otherwise fail only after the old process stops."""

from collections.abc import Iterator, Mapping

from . import serve_args
from .settings import ModelSettings

MAX_STRING = 32 * 4096 - 1  # MAX_ARG_STRLEN, less the closing NUL
MAX_TOGETHER = 2**20  # half of what the usual 8 MiB of stack allows, since we and Ray add our own
_OVERHEAD = 9  # each string's NUL and pointer


def _assignments(variable: str, env: Mapping[str, str | None]) -> list[tuple[str, str]]:
    return [(f"{name} in {variable}", f"{name}={value}") for name, value in env.items() if value is not None]


def _strings(settings: ModelSettings) -> list[tuple[str, str]]:
    """Return (label, text) for each argument and environment entry that the settings give a process."""
    recipe = " or the recipe" if settings.recipe else ""
    strings, option = [], ""
    for word in serve_args.to_argv(settings.vllm_args):
        option = word.partition("=")[0] if word.startswith("--") else option
        strings.append((f"{option} in spark_vllm_args{recipe}", word))
    return [
        *strings,
        *_assignments(f"spark_env{recipe}", settings.env),
        *_assignments("spark_download_env", settings.download_env),
        *_assignments("spark_nccl_make_args", settings.nccl_make_args),
        *_assignments("spark_vllm_source", settings.vllm_source.get("env", {})),
        *_assignments("spark_triton_source", settings.triton_source.get("env", {})),
        *(("A hook of the recipe", str(script["command"])) for script in settings.scripts),
        *((f"spark_{name}", value) for name, value in vars(settings).items() if isinstance(value, str)),
    ]


def problems(settings: ModelSettings) -> Iterator[str]:
    sizes = [(name, len(text.encode(errors="replace"))) for name, text in _strings(settings)]
    for name, size in sizes:
        if size > MAX_STRING:
            yield (
                f"{name} takes {size:,} bytes, and Linux starts no process with an argument or a variable of more "
                f"than {MAX_STRING:,}. Shorten it, or put it into a file on the nodes and give that file's path."
            )
    if (total := sum(size + _OVERHEAD for _, size in sizes)) > MAX_TOGETHER:
        yield (
            f"The variables and arguments take {total:,} bytes together, and the limit is {MAX_TOGETHER:,}. The "
            f"longest is {max(sizes, key=lambda entry: entry[1])[0]}."
        )
