"""The `gb10` command. Exit status 0 is good, 1 is a finding or a failed run, 2 is bad usage or input."""

from __future__ import annotations

import importlib
import pkgutil

import click

from . import commands


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gb10-cluster")
def main() -> None:
    """Run vLLM on a cluster of NVIDIA DGX Sparks."""


for module in pkgutil.iter_modules(commands.__path__):
    main.add_command(importlib.import_module(f"{commands.__name__}.{module.name}").command)
