"""Write a recorded inventory to the controller: its variables as YAML, its files, and a vault file for secrets."""

import base64
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import yaml
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import write_bytes

from ..errors import BadInput
from . import vault

Json = dict[str, Any]
VAULT_FILE = "group_vars/spark/vault.yml"


class Template(str):
    """Text that Ansible is to evaluate."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        is_unsafe = not isinstance(text, Template) and re.search(r"\{[{%#]", text)
        return self.represent_scalar("!unsafe" if is_unsafe else "tag:yaml.org,2002:str", str(text))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Template, _Dumper.represent_text)


def as_yaml(value: Json) -> str:
    """Return YAML in which neither YAML nor Ansible's templates reinterpret a string."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


class Secrets:
    """Collects the values for the vault file, and gives what stands for each in the inventory."""

    def __init__(self) -> None:
        self._values: Json = {}

    def refer(self, path: str, value: Any) -> Template:
        name = "vault_" + re.sub(r"\W", "_", path.partition("/")[2].removeprefix("spark_"), flags=re.ASCII).lower()
        while name in self._values:
            name += "_"
        self._values[name] = value
        return Template(f"{{{{ {name} }}}}")

    def file(self, password: bytes) -> dict[str, bytes]:
        return {VAULT_FILE: vault.encrypt(as_yaml(self._values).encode(), password)} if self._values else {}


def decoded(files: Mapping[str, str]) -> dict[str, bytes]:
    return {name: base64.b64decode(text) for name, text in files.items()}


def require_room(folder: Path, files: Mapping[str, bytes]) -> None:
    """Refuse a file that would leave the folder, or replace one with other content."""
    for name, data in files.items():
        path = folder / name
        if not Path(os.path.normpath(path.absolute())).is_relative_to(os.path.normpath(folder.absolute())):
            raise BadInput(f"The record names the file {name}, which is outside the inventory's folder.")
        if os.path.lexists(path) and (not path.is_file() or path.read_bytes() != data):
            raise BadInput(f"{path} exists, and is not overwritten. Move it, or name another folder with -i.")


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / name, data, 0o600)
        except OSError as error:
            raise BadInput(f"Cannot write {folder / name}: {error.strerror}.") from None


def _pairs(values: Json) -> list[tuple[yaml.Node, yaml.Node]]:
    return list(cast(yaml.MappingNode, yaml.compose(as_yaml(values))).value)


def _part(mapping: yaml.Node | None, name: str) -> yaml.MappingNode | None:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    return next((value for key, value in pairs if key.value == name and isinstance(value, yaml.MappingNode)), None)


def with_settings(text: str, tree: Json, kept: tuple[str, ...]) -> str | None:
    """Return a hosts file with the tree's spark_ variables in the place of its own, except for those `kept`.

    None if the file does not have the group's hosts and variables directly under `spark`.
    """

    def replace(mapping: yaml.MappingNode, values: Json) -> None:
        own = [(k, v) for k, v in mapping.value if not str(k.value).startswith("spark_") or k.value in kept]
        new = {name: value for name, value in values.items() if name not in [key.value for key, _ in own]}
        mapping.value = [*own, *_pairs(new)]

    try:
        root = yaml.compose(text)
    except yaml.YAMLError:
        return None
    if not root or not (group := _part(root, "spark")):
        return None
    if not _part(group, "vars"):
        group.value = [pair for pair in group.value if pair[0].value != "vars"] + _pairs({"vars": {}})
    for mapping, values in [(_part(group, "vars"), tree["vars"])] + [
        (_part(_part(group, "hosts"), name), {k: v for k, v in own.items() if k.startswith("spark_")})
        for name, own in tree["hosts"].items()
    ]:
        if mapping is None:
            return None
        replace(mapping, values)
    return str(yaml.serialize(root, allow_unicode=True, width=1000, explicit_start=True))
