"""The options that commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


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


_TARGET = (
    click.option("-e", "--extra-vars", multiple=True, metavar="NAME=VALUE", help="A variable, as for Ansible."),
    click.option("-k", "--ask-pass", is_flag=True, help="Ask for the SSH password."),
    click.option("-K", "--ask-become-pass", is_flag=True, help="Ask for the sudo password."),
    click.option("-J", "--ask-vault-pass", is_flag=True, help="Ask for the vault password."),
    click.option("--vault-password-file", multiple=True, metavar="FILE", help="A file with the vault password."),
    click.option("--vault-id", multiple=True, metavar="ID", help="A vault identity, as for Ansible."),
)


def _with_target(command: Callable[..., None], required: bool) -> Callable[..., None]:
    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        command(Target(**{name: given.pop(name) for name in Target.__dataclass_fields__}), **given)

    decorated: Callable[..., None] = gathered
    where = click.option("-i", "--inventory", multiple=True, required=required, metavar="PATH", help="The inventory.")
    for option in reversed((where, *_TARGET)):
        decorated = option(decorated)
    return decorated


def target(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the inventory options, gathered in its first argument."""
    return _with_target(command, required=True)


def optional_target(command: Callable[..., None]) -> Callable[..., None]:
    return _with_target(command, required=False)
