"""Read an inventory with Ansible's own code, without contacting a node."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import from_ansible
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.settings import (
    GROUP,
    Settings,
    refuse_placeholders,
)

from .errors import BadInput
from .options import Target


@functools.cache
def password(prompt: str) -> str:
    """Ask once, however many steps need the answer."""
    return str(click.prompt(prompt, hide_input=True, err=True))


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise BadInput(str(refusal)) from None


def load(target: Target) -> Settings:
    for source in target.inventory:
        if "," not in source and not Path(source).exists():
            raise BadInput(f"The inventory {source} does not exist.")
    os.environ.setdefault("ANSIBLE_INVENTORY_UNPARSED_WARNING", "false")
    warnings.filterwarnings("ignore", module=r"ansible\.")  # its own deprecated imports are not the owner's concern
    from ansible import constants, context
    from ansible.cli import CLI
    from ansible.errors import AnsibleError
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.parsing.vault import VaultSecret
    from ansible.template import Templar
    from ansible.utils.context_objects import CLIArgs
    from ansible.vars.manager import VariableManager

    context.CLIARGS = CLIArgs({"extra_vars": target.extra_vars})
    loader = DataLoader()
    try:
        identities = [*constants.DEFAULT_VAULT_IDENTITY_LIST, *target.vault_id]
        secrets = CLI.setup_vault_secrets(loader, identities, list(target.vault_password_file), auto_prompt=False)
        if target.ask_vault_pass:
            secrets.append(("default", VaultSecret(password("Vault password").encode())))
            loader.set_vault_secrets(secrets)
        inventory = InventoryManager(loader, sources=list(target.inventory))
        manager = VariableManager(loader, inventory)
        hosts = {}
        for host in inventory.groups[GROUP].get_hosts() if GROUP in inventory.groups else []:
            given = manager.get_vars(host=host)
            hosts[str(host.name)] = from_ansible.ours(given, Templar(loader, given).template)
    except AnsibleError as error:
        raise BadInput(str(error)) from None
    with refusals():
        return from_ansible.checked(hosts, target.inventory)


def load_reachable(target: Target) -> Settings:
    """The settings for a command that will connect to the nodes."""
    settings = load(target)
    with refusals():
        refuse_placeholders(settings)
    return settings
