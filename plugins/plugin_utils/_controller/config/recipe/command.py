"""Parse the words of a `vllm serve` command into its model and its options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import serve_args
from ..serve_args import KNOWN
from ..vllm_options import PLAIN_FLAGS, SINGLE_VALUES, SWITCHES

_LAUNCHER = re.compile(
    r"(\S*/)?(vllm serve|python[\d.]*( -u)? -m vllm(\.entrypoints\.openai\.api_server|\.entrypoints\.cli\.main serve))"
)
_OPTION = re.compile(r"--?[A-Za-z][^\s=]*(=.*)?", re.DOTALL)


@dataclass(frozen=True)
class Option:
    value: Any  # as spark_vllm_args would have it
    words: tuple[str, ...]  # as the recipe has it


def _arguments(words: Sequence[str]) -> list[str]:
    for length in range(2, 6):
        if _LAUNCHER.fullmatch(" ".join(words[:length])):
            return list(words[length:])
    program = " ".join(words[:3] if "-m" in words[1:2] else words[:2]).partition(" --")[0]
    raise ValueError(f"starts `{program}`, and only vLLM's server is supported. Use a recipe that runs `vllm serve`")


def _unabbreviated(flag: str) -> str:
    """Return an option's full name. vLLM accepts the start of a name, where only one option has it."""
    [name] = serve_args.normalise({flag: None})
    longer = [known for known in KNOWN if known.startswith(name)]
    return f"--{longer[0]}" if name not in KNOWN and len(longer) == 1 else flag


def _option(word: str, rest: list[str]) -> tuple[str, Option]:
    """Parse one option, and remove its values from the start of `rest`."""
    flag, equals, inline = word.partition("=")
    flag = _unabbreviated(re.sub(r"^-O\.", "-cc.", flag))
    [name] = serve_args.normalise({flag: None})
    if re.fullmatch(r"-O\d|--no[-_].*", flag) or name in SWITCHES or name in PLAIN_FLAGS:
        return name, Option(serve_args.normalise({flag: inline or True})[name], (word,))
    values = []
    while not equals and rest and not _OPTION.fullmatch(rest[0]):
        values.append(rest.pop(0))
        if name in SINGLE_VALUES or "." in name:
            break
    words = (word, *values)
    values = [inline] if equals else values
    if not values and (name in KNOWN or "." in name) and name != "hf-token":
        raise ValueError(f"gives {flag} no value")
    return name, Option(values if len(values) > 1 else values[0] if values else True, words)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def parse(words: Sequence[str]) -> tuple[str | None, dict[str, Option]]:
    """Return the model, and the options by long name. The last of a repeated option counts, unless it appends."""
    rest = _arguments(words)
    model = None
    options: dict[str, Option] = {}
    while rest:
        word = rest.pop(0)
        if _OPTION.fullmatch(word):
            name, option = _option(word, rest)
            if (earlier := options.pop(name, None)) and (name == "middleware" or name.endswith("+")):
                option = Option([*_listed(earlier.value), *_listed(option.value)], earlier.words + option.words)
            options[name] = option
        elif model is None and "model" not in options:
            model = word
        else:
            raise ValueError(f"has the word '{word}' in its command, which belongs to no option. Check the quotes")
    named = options.pop("model", None)
    return model or (named.value if named else None), options
