"""The options that commands share."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import click

from . import find_inventory

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask for a confirmation.")
limit = click.option("-l", "--limit", metavar="NODES", help="Only these nodes, as for Ansible: spark2,spark3.")


def changing(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that changes the cluster --yes, --check, --diff and --json."""
    check = click.option("-C", "--check", is_flag=True, help="Say what would change, and change nothing.")
    diff = click.option("-D", "--diff", is_flag=True, help="Show how files change.")
    return yes(check(diff(as_json(command))))


@dataclass(frozen=True)
class Target:
    """An inventory, and the Ansible options that go with it."""

    inventory: tuple[str, ...]
    extra_vars: tuple[str, ...]
    ask_pass: bool
    ask_become_pass: bool
    ask_vault_pass: bool
    vault_password_file: tuple[str, ...]
    vault_id: tuple[str, ...]
    verbose: int = 0

    def setting(self, **variables: object) -> Target:
        """Return this target with more variables, which override the inventory and -e."""
        return replace(self, extra_vars=(*self.extra_vars, json.dumps(variables)))


def for_models(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command optional MODEL arguments, which limit its target to those entries of spark_models."""

    @functools.wraps(command)
    def narrowed(target: Target, /, models: tuple[str, ...], **given: Any) -> None:
        command(target.setting(spark_only=models) if models else target, **given)

    return click.argument("models", nargs=-1, metavar="[MODEL]...")(narrowed)


_TARGET_OPTIONS = (
    click.option("-e", "--extra-vars", multiple=True, metavar="NAME=VALUE", help="A variable, as for Ansible."),
    click.option("-k", "--ask-pass", is_flag=True, help="Ask for the SSH password."),
    click.option("-K", "--ask-become-pass", is_flag=True, help="Ask for the sudo password."),
    click.option("-J", "--ask-vault-pass", is_flag=True, help="Ask for the vault password."),
    click.option("--vault-password-file", multiple=True, metavar="FILE", help="A file with the vault password."),
    click.option("--vault-id", multiple=True, metavar="ID", help="A vault identity, as for Ansible."),
    click.option("-v", "--verbose", count=True, help="Show Ansible's own output too; repeat for more."),
)


def _with_target(command: Callable[..., None], about: str, default: Callable[[], str] | None) -> Callable[..., None]:
    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        if default and not given["inventory"]:
            given["inventory"] = (default(),)
        command(Target(**{name: given.pop(name) for name in Target.__dataclass_fields__}), **given)

    decorated: Callable[..., None] = gathered
    where = click.option(
        "-i", "--inventory", multiple=True, metavar="PATH", type=click.Path(readable=False), help=about
    )
    for option in reversed((where, *_TARGET_OPTIONS)):
        decorated = option(decorated)
    return decorated


def target(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the inventory options, passed to it as one Target in its first argument."""
    about = f"The inventory. The default is ${find_inventory.VARIABLE}, or the only one in the current folder."
    return _with_target(command, about, find_inventory.inventory)


def optional_target(command: Callable[..., None]) -> Callable[..., None]:
    return _with_target(command, "The inventory.", None)


def new_target(folder: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give the inventory options to the command that writes the inventory."""
    about = f"The folder to write. The default is ${find_inventory.VARIABLE}, or {folder}."
    return lambda command: _with_target(command, about, lambda: os.environ.get(find_inventory.VARIABLE) or folder)
