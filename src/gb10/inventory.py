"""Read an inventory with Ansible's own code, without contacting a node."""

import functools
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import variables, versions
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.inventory import inventory_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.loading import refuse_placeholders
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import GROUP, Settings
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import from_ansible

from .errors import BadInput, Failure, Interrupted
from .options import Target


@functools.cache
def password(prompt: str) -> str:
    """Ask for a password once, however many steps need it."""
    try:
        return str(click.prompt(prompt, hide_input=True, err=True))
    except click.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise Interrupted("Interrupted.") from None
        raise Failure(f"No {prompt} was given.") from None


@contextmanager
def refusals() -> Iterator[None]:
    """Turn a Refusal raised inside the block into BadInput."""
    try:
        yield
    except Refusal as refusal:
        raise BadInput(str(refusal)) from None


@functools.cache
def vault_secrets(given: tuple[str, ...], files: tuple[str, ...], ask: bool) -> list[Any]:
    from ansible import constants
    from ansible.parsing.dataloader import DataLoader
    from ansible.parsing.vault import VaultSecret, VaultSecretsContext

    secrets, identities = [], [*constants.DEFAULT_VAULT_IDENTITY_LIST, *given]
    if identities or files or constants.DEFAULT_VAULT_PASSWORD_FILE:
        from ansible.cli import CLI  # slow to import

        secrets = CLI.setup_vault_secrets(
            DataLoader(), identities, list(files), auto_prompt=False, initialize_context=False
        )
    if ask:
        secrets.append(("default", VaultSecret(password("Vault password").encode())))
    if not VaultSecretsContext.current(optional=True):
        VaultSecretsContext.initialize(VaultSecretsContext(secrets))
    return secrets


@contextmanager
def _collection_loader(sources: tuple[str, ...]) -> Iterator[None]:
    """Let Ansible find plugins by their full names, as its own commands do.

    Ansible's importer is slow and needs sole control of `ansible_collections`, so it is installed only while needed.
    """
    from ansible import constants
    from ansible.plugins.loader import init_plugin_loader
    from ansible.utils.collection_loader import AnsibleCollectionConfig

    def take_modules() -> dict[str, Any]:
        names = [name for name in sys.modules if name.partition(".")[0] == "ansible_collections"]
        return {name: sys.modules.pop(name) for name in names}

    # Our inventory plugin `guard` would only repeat `check_files`.
    constants.INVENTORY_ENABLED = [name for name in constants.INVENTORY_ENABLED if name != "gb10.cluster.guard"]
    enabled = [*constants.INVENTORY_ENABLED, *constants.VARIABLE_PLUGINS_ENABLED]
    if not any("." in name for name in enabled) and not inventory_files.may_name_plugins(sources):
        yield
        return
    ours = take_modules()
    init_plugin_loader()
    try:
        yield
    finally:
        AnsibleCollectionConfig.collection_finder._remove()
        take_modules()
        sys.modules.update(ours)


def load(target: Target, planning: bool = True, removing: bool = False) -> Settings:
    """Read the inventory's settings. A recipe, preset or patch has to be usable only when `planning`."""
    with refusals():
        versions.require_ansible()
    for source in target.inventory:
        if "," not in source and not Path(source).exists():
            raise BadInput(f"The inventory {source} does not exist.")
    os.environ.setdefault("ANSIBLE_INVENTORY_UNPARSED_WARNING", "false")
    warnings.filterwarnings("ignore", module=r"ansible\.")  # the owner cannot fix Ansible's deprecated imports
    from ansible import context
    from ansible.errors import AnsibleError
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.vars import host_group_vars
    from ansible.template import Templar
    from ansible.utils.context_objects import CLIArgs
    from ansible.utils.vars import load_extra_vars
    from ansible.vars.manager import VariableManager

    context.CLIARGS = CLIArgs({"extra_vars": target.extra_vars})
    vars(load_extra_vars).clear()  # it caches the extra variables of an earlier call
    for cache in (host_group_vars.FOUND, host_group_vars.NAK):  # and these, which files of variables exist
        cache.clear()
    loader = DataLoader()
    try:
        loader.set_vault_secrets(vault_secrets(target.vault_id, target.vault_password_file, target.ask_vault_pass))
        with refusals():
            from_ansible.check_files(target.inventory)
        with refusals(), _collection_loader(target.inventory):
            inventory = InventoryManager(loader, sources=list(target.inventory))
            manager = VariableManager(loader, inventory)
            playbooks = variables.COLLECTION / "playbooks"
            loader.set_basedir(str(playbooks))  # a run takes no group_vars from the current folder either
            from_ansible.check_inventory(inventory, loader, target.inventory, playbooks)
            hosts = {}
            for host in inventory.groups[GROUP].get_hosts():
                given = manager.get_vars(host=host)
                hosts[str(host.name)] = from_ansible.ours(given, Templar(loader, given).template)
    except AnsibleError as error:
        raise BadInput(str(error)) from None
    with refusals():
        return (from_ansible.checked if planning else from_ansible.read)(hosts, target.inventory, removing)


def load_for_connecting(target: Target, planning: bool = False, removing: bool = False) -> Settings:
    """Read the settings for a command that connects to the nodes. Refuse a sample's placeholder hosts."""
    settings = load(target, planning, removing)
    with refusals():
        refuse_placeholders(settings)
    return settings
