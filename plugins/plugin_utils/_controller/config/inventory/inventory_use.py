"""Check that Ansible has read all of an inventory's files, and that our variables in them reach a Spark."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .. import variables
from ..settings import GROUP
from . import inventory_files
from .inventory_files import VARIABLE_FOLDERS, YAML_SUFFIXES
from .origins import origin

if TYPE_CHECKING:
    from ansible.inventory.host import Host
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader

_OWNERS = {"host_vars": f"a host in the group '{GROUP}'", "group_vars": "a group with a Spark in it"}
_INACTIVE_FILE = re.compile(r"(^|/)\.|(~|\.(bak|orig|old|off|disabled|example|sample|dist|j2|md|rst))$")


def _undefined_group(file: Path) -> str | None:
    """Name the first group of an INI inventory that has variables or a parent, and no section of its own."""
    text, section = inventory_files.text(file), None
    defined = re.findall(r"^\s*\[([^:\]]+)(?::children|:hosts)?\]", text, re.MULTILINE)
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        header = re.match(r"\[([^:\]]+)(?::(\w+))?\]", line)
        section = header[2] if header else section
        named = header or (re.match(r"([^#;\s]+)", line) if section == "children" else None)
        if named and named[1] not in (*defined, "all", "ungrouped"):
            return f"names the group '{named[1]}' in line {number}, and has no section [{named[1]}]. Check the spelling"
    return None


def _why_unread(file: Path) -> str:
    data = inventory_files.content(file)
    if data is None:
        return "cannot be opened. Check its permissions or, for a vault, the password"
    if inventory_files.is_program(file):
        return "is a program, which Ansible ran as a dynamic inventory, and it failed. Mend it, or move it elsewhere"
    if inventory_files.is_yaml(file):
        if file.suffix not in YAML_SUFFIXES:
            return f"ends in {file.suffix}, and Ansible reads YAML only from .yml, .yaml and .json. Rename it"
    elif data.startswith(codecs.BOM_UTF8):
        return "starts with a byte-order mark, which Ansible cannot read in an INI inventory. Save it as plain UTF-8"
    elif file.suffix != ".toml" and (fault := _undefined_group(file)):
        return fault
    return "was not read to its end. Ansible's warning says why, and so does: ansible-inventory --graph -i FILE"


def _unread(manager: InventoryManager, sources: Collection[str]) -> Iterator[str]:
    read = {inventory_files.absolute(str(source)) for source in manager._inventory.processed_sources}
    for file, meant in inventory_files.files(sources).items():
        if meant and file not in read:
            yield f"{file} {_why_unread(file)}."


def _first_spark_variable(file: Path) -> str | None:
    """Name the first of our variables that a file sets, with its line."""
    for number, line in enumerate(inventory_files.text(file).split("\n"), 1):
        found = re.match(r"""[\s{"']*(spark_\w+)["']?\s*[:=]""", line)
        if found and found[1] in variables.declared():
            return f"{found[1]} in line {number}"
    return None


def _is_parked(host: Host) -> bool:
    """Tell whether a host is in another group, such as `spare`, rather than in none or in a misspelt `spark`."""
    groups = {str(group.name).lower() for group in host.get_groups()} - {"all", "ungrouped"}
    return bool(groups) and not any(
        group.removesuffix("s") == GROUP or sorted(group) == sorted(GROUP) for group in groups
    )


def _strays(manager: InventoryManager, ours: dict[str, set[str]]) -> Iterator[str]:
    """Yield each host and group outside the cluster that the inventory gives one of our variables."""
    for kind, entities in (("host", manager.hosts), ("group", manager.groups)):
        for name, entity in entities.items():
            given = [key for key in entity.vars if key in variables.declared()]
            if not given or name in ours[f"{kind}_vars"] or (kind == "host" and _is_parked(entity)):
                continue
            place = origin(given[0]) or origin(entity.vars[given[0]])
            where = place.file if place and place.file else entity.vars.get("inventory_file") or "The inventory"
            line = f" in line {place.line}" if place and place.line else ""
            outside = f"which is not in the group '{GROUP}'" if kind == "host" else f"which has no host of '{GROUP}'"
            yield (
                f"{where} sets {given[0]}{line} for the {kind} '{name}', {outside}, so it has no effect. Check the "
                "group's name and the indentation, or comment it out."
            )


def _applied(loader: DataLoader, folder: Path, ours: dict[str, set[str]]) -> list[Path]:
    """Return the files under a folder's group_vars and host_vars that Ansible reads for the Sparks."""
    places = [(str(folder / kind), name) for kind in VARIABLE_FOLDERS for name in sorted(ours[kind])]
    return [
        Path(file) for place, name in places if os.path.isdir(place) for file in loader.find_vars_files(place, name)
    ]


def _skipped_variable_files(
    manager: InventoryManager, folder: Path, applied: Collection[Path], ours: dict[str, set[str]]
) -> Iterator[str]:
    for path in (folder / kind for kind in VARIABLE_FOLDERS):
        if os.path.lexists(path) and not path.is_dir():
            yield f"{path} is not a folder, so Ansible skips it. A group's variables go into group_vars/{GROUP}.yml."
    for file in inventory_files.variable_files(folder):
        kind, entry, *_ = file.relative_to(folder).parts
        if file in applied or _INACTIVE_FILE.search(str(file.relative_to(folder))):
            continue
        owner = re.sub(r"(?i)(\.(ya?ml|json|txt|ini))+$", "", entry)
        if kind == "host_vars" and owner not in manager.hosts and owner not in manager.groups:
            continue  # the file belongs to another inventory, or to a node that has left
        if (
            kind == "host_vars"
            and owner not in ours[kind]
            and owner in manager.hosts
            and _is_parked(manager.hosts[owner])
        ):
            continue
        if owner in ours[kind] and not file.exists():
            yield f"{file} is a link to nothing, so Ansible skips it."
        elif found := _first_spark_variable(file):
            reason = (
                f"Ansible reads only the first of {owner}, {owner}.yml, {owner}.yaml and {owner}.json, and in a folder "
                "only those endings. Rename the file, or join it with the other"
                if owner in ours[kind]
                else f"'{owner}' is not {_OWNERS[kind]}. Check that name here and in the inventory"
            )
            yield f"{file} sets {found}, and is not read for any Spark: {reason}."


def faults(manager: InventoryManager, loader: DataLoader, sources: Collection[str], playbooks: Path) -> list[str]:
    """Return what Ansible left out of the Sparks' variables. `playbooks` is a folder whose group_vars count too."""
    if unread := list(_unread(manager, sources)):
        return unread
    sparks = manager.groups[GROUP].get_hosts() if GROUP in manager.groups else []
    if not sparks:  # `settings` reports any other cause
        return [f"{file} is empty." for file in inventory_files.files(sources) if inventory_files.content(file) == b""]
    ours = {
        "host_vars": {str(host.name) for host in sparks},
        "group_vars": {"all", *(str(group.name) for host in sparks for group in host.get_groups())},
    }
    folders = inventory_files.folders(sources)
    applied = [file for folder in dict.fromkeys([*folders, playbooks]) for file in _applied(loader, folder, ours)]
    names = inventory_files.templated([*applied, *inventory_files.files(sources)])
    return [
        *(fault for file in applied for fault in inventory_files.file_faults(file, names, inventory=False)),
        *_strays(manager, ours),
        *(fault for folder in folders for fault in _skipped_variable_files(manager, folder, applied, ours)),
    ]
