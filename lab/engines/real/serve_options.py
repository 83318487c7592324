"""Print the options of `vllm serve` by kind, as vLLM's own parser has them. It runs in a release's Python."""

import argparse
import importlib
import json
from typing import Any


def _kind(action: argparse.Action) -> str:
    if isinstance(action, argparse.BooleanOptionalAction):
        return "switches"
    if action.nargs == 0:
        return "flags"
    return "lists" if action.nargs == "+" or isinstance(action, argparse._AppendAction) else "values"


def main() -> None:
    parser = importlib.import_module("vllm.utils.argparse_utils").FlexibleArgumentParser()
    command = importlib.import_module("vllm.entrypoints.cli.serve").ServeSubcommand()
    table: dict[str, Any] = {"switches": [], "flags": [], "lists": [], "values": [], "aliases": {}}
    actions = command.subparser_init(parser.add_subparsers())._actions
    for action in sorted(actions, key=lambda action: action.option_strings):
        if action.option_strings and action.dest != "help":
            name, *others = action.option_strings
            table[_kind(action)].append(name[2:])
            aliases = [other for other in others if _kind(action) != "switches" or not other.startswith("--")]
            table["aliases"] |= {alias.lstrip("-"): name[2:] for alias in aliases}
    print(json.dumps(table))


if __name__ == "__main__":
    main()
