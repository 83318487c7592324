"""vLLM's parser takes underscores for dashes, and `--option.key=value` for a part of a JSON value."""

import argparse
from typing import Any


class FlexibleArgumentParser(argparse.ArgumentParser):
    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_args([_normalise(word) for word in args], namespace)


def _normalise(word: str) -> str:
    if word.startswith("-O"):
        return f"--optimization-level={word[2:].lstrip('=')}"
    name, equals, value = word.partition("=")
    return name.partition(".")[0].replace("_", "-") + equals + value if word.startswith("-") else word
