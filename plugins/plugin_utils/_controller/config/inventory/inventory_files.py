"""Check an inventory's files before Ansible reads them. Ansible only warns about what it skips, and carries on."""

import contextlib
import functools
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import yaml

from .....module_utils._node.base.store import UTF16_MARKS, decode
from .. import bounded_yaml
from ..bounded_yaml import MAX_BYTES, TooBig, Unreadable
from . import inventory_layout

VARIABLE_FOLDERS = ("group_vars", "host_vars")
YAML_SUFFIXES = ("", ".yml", ".yaml", ".json")
_GROUP = re.compile(r"^[^\S\n]*(spark:|\[spark[\]:.])", re.MULTILINE)
_INVENTORY = re.compile(
    r"""^[^#\n]{0,200}\b(spark|ansible)_\w{1,60}["']?[ ]*[:=]|^[^\S\n]*["']?(hosts|children|vars)["']?:|^plugin:""",
    re.MULTILINE,
)
_PLAYBOOK = re.compile(r"^(- |  )(hosts: *\S|tasks:|roles:|\S*import_playbook:)", re.MULTILINE)


@functools.cache
def content(file: Path) -> bytes | None:
    """Return up to MAX_BYTES + 1 bytes of a file, decrypted if it is a vault. None if it cannot be opened."""
    from ansible.errors import AnsibleError
    from ansible.parsing.vault import VaultLib, VaultSecretsContext, is_encrypted

    try:
        if not file.is_file():  # reading a pipe would empty it
            return None
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES or not is_encrypted(data):
            return data
        vault = VaultSecretsContext.current(optional=True)
        return bytes(VaultLib(vault.secrets if vault else []).decrypt(data))
    except (OSError, AnsibleError):
        return None


@functools.cache
def text(file: Path) -> str:
    return re.sub("\r\n?", "\n", decode(content(file) or b""))


def forget() -> None:
    """Clear the cache of file contents."""
    content.cache_clear()
    text.cache_clear()


def is_program(file: Path) -> bool:
    return os.access(file, os.X_OK) and (content(file) or b"").startswith((b"#!", b"\x7fELF"))


def is_yaml(file: Path) -> bool:
    """Tell YAML from INI by the content: Ansible tries both, whatever the file's name."""
    lines = re.findall(r"^[^\S\n]*([^\s#;].*)", text(file), re.MULTILINE)
    if lines and re.match(r"---|[%{]|- |[^\s=\[][^\s=]*\s*:(\s|$)", lines[0]):
        return True
    return not any(line.startswith("[") for line in lines) and any(line.endswith(":") for line in lines)


def _in_folder(folder: Path) -> Iterator[Path]:
    from ansible.inventory.manager import IGNORED

    with contextlib.suppress(OSError):
        for path in sorted(folder.iterdir()):
            if not IGNORED.search(os.fsencode(path.name)):
                yield from _in_folder(path) if path.is_dir() else [path]


def is_inventory(file: Path) -> bool:
    """Tell whether a file is an inventory, and not a recipe, lock, key or playbook in the same folder."""
    if is_program(file) or _GROUP.search(text(file)):
        return True
    if file.suffix.lower() not in (*YAML_SUFFIXES, ".ini", ".toml"):
        return False
    if content(file) is None:
        return bool(file.suffix) or file.name == "hosts"
    is_playbook = re.search(r"^- ", text(file), re.MULTILINE) and _PLAYBOOK.search(text(file))
    return bool(_INVENTORY.search(text(file))) and not is_playbook


def extra_variables() -> list[str]:
    """Return the argument of each -e on the command line."""
    from ansible import context

    return [str(given) for given in context.CLIARGS.get("extra_vars") or ()]


def _extra_files() -> list[Path]:
    return [absolute(given[1:]) for given in extra_variables() if given.startswith("@")]


def absolute(source: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.path.expandvars(source))))


def paths(sources: Iterable[str]) -> list[Path]:
    """Return the files and folders among the sources, without host lists and a default that is not there."""
    optional = [source for source in sources if "," in source or source == "/etc/ansible/hosts"]
    return [absolute(source) for source in sources if source and (source not in optional or os.path.exists(source))]


def files(sources: Collection[str]) -> dict[Path, bool]:
    """Return each file that Ansible tries to read, and whether it is meant as an inventory."""
    found: dict[Path, bool] = {}
    for path in paths(sources):
        if path.is_dir():
            found = {file: is_inventory(file) and file not in _extra_files() for file in _in_folder(path)} | found
        else:
            found[path] = True
    return found


def variable_files(folder: Path) -> list[Path]:
    """Return all files under a folder's group_vars and host_vars."""
    walked = (entry for name in VARIABLE_FOLDERS for entry in os.walk(folder / name, followlinks=True))
    return sorted(Path(parent, name) for parent, _, names in walked for name in names)


def folders(sources: Collection[str]) -> list[Path]:
    """Return the folders in which Ansible looks for group_vars and host_vars."""
    return list(dict.fromkeys(path if path.is_dir() else path.parent for path in paths(sources)))


def _texts(used: Iterable[Path]) -> list[str]:
    return [*map(text, [*used, *_extra_files()]), *extra_variables()]


def may_name_plugins(sources: Collection[str]) -> bool:
    """Tell whether the inventory has a plugin's configuration, a program or a template."""
    used = [*files(sources), *(file for folder in folders(sources) for file in variable_files(folder))]
    return any(map(is_program, used)) or any(re.search(r"""plugin["']?\s*:|\{[{%]""", each) for each in _texts(used))


def templated(used: Iterable[Path]) -> set[str]:
    """Return the words in the templates of these files and of -e, other than our own variables."""
    templates = (template for each in _texts(used) for template in re.findall(r"\{[{%]([^{}]*)", each))
    return {word for template in templates for word in re.findall(r"\b(?!spark_)\w+", template)}


def _toml(source: str) -> yaml.Node | None:
    """Convert a TOML inventory to the equivalent YAML nodes."""
    try:
        groups = tomllib.loads(source)
        for group in groups.values():
            if isinstance(group, dict) and isinstance(group.get("children"), list):
                group["children"] = {str(child): {} for child in group["children"]}
        return yaml.representer.SafeRepresenter(sort_keys=False).represent_data(
            json.loads(json.dumps(groups, default=str))
        )
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Unreadable(f"is not valid TOML: {error}") from None


def _yaml(source: str) -> yaml.Node | None:
    try:
        return bounded_yaml.compose(source)
    except TooBig:
        raise
    except Unreadable:
        with contextlib.suppress(ValueError, RecursionError):  # Ansible tries JSON first, and not all JSON is YAML
            return bounded_yaml.compose(json.dumps(json.loads(source), ensure_ascii=False))
        for number, line in enumerate(source.split("\n"), 1):
            if unseen := inventory_layout.invisible_character_fault(re.split("[#\"']", line)[0], number):
                raise Unreadable(unseen) from None
        raise


def _mistakes(file: Path, names: Collection[str], inventory: bool) -> Iterator[str]:
    data, source = content(file) or b"", text(file)
    if len(data) > MAX_BYTES:
        raise TooBig(f"is larger than {MAX_BYTES >> 20} MiB, which is the limit. Split it")
    if data.startswith(UTF16_MARKS):
        raise Unreadable("is UTF-16 text, which Ansible cannot read. Save it as plain UTF-8")
    is_toml = inventory and file.suffix == ".toml"
    if inventory and not is_toml and not is_yaml(file):
        yield from inventory_layout.ini(source)
    elif root := _toml(source) if is_toml else _yaml(source):
        tree = inventory_layout.Tree(root, source, names)
        yield from tree.as_inventory() if inventory else tree.as_variables()


def file_faults(file: Path, names: Collection[str], inventory: bool) -> list[str]:
    """Return the mistakes in an inventory or a file of variables. `names` are the words that templates use."""
    try:
        return [f"{file} {mistake}." for mistake in _mistakes(file, names, inventory)]
    except Unreadable as error:
        return [f"{file} {error}."]


def _excess(name: object, source: str) -> Iterator[str]:
    try:
        bounded_yaml.compose(source)
    except Unreadable as error:
        if isinstance(error, TooBig):
            yield f"{name} {error}."


def _oversized_files(others: Iterable[Path]) -> list[str]:
    """Report the files over the size limits, among those that Ansible loads as YAML and we do not check further."""
    loaded = (file for file in others if file.suffix in YAML_SUFFIXES and len(content(file) or b"") <= MAX_BYTES)
    return [fault for file in loaded for fault in _excess(file, text(file))]


def _inline_faults(given: str) -> list[str]:
    """Return what is wrong with YAML that follows -e. Ansible itself reports a syntax error."""
    try:
        root = bounded_yaml.compose(given)
    except Unreadable as error:
        return [f"-e {error}."] if isinstance(error, TooBig) else []
    return [f"-e {mistake}." for mistake in inventory_layout.Tree(root, given, ()).key_mistakes()] if root else []


def faults(sources: Collection[str]) -> list[str]:
    """Return what is wrong with the inventory files and with -e, as far as their text shows it."""
    found = files(sources)
    inventories = [file for file, meant in found.items() if meant and not is_program(file)]

    def judged(names: Collection[str]) -> list[str]:
        return [
            *(fault for file in inventories for fault in file_faults(file, names, inventory=True)),
            *(fault for file in _extra_files() for fault in file_faults(file, names, inventory=False)),
        ]

    # A template may use a suspect name. Open all variable files to look for one only if there is a suspect.
    beside = (file for folder in folders(sources) for file in variable_files(folder))
    problems = [f"{file} does not exist." for file, meant in found.items() if meant and not file.exists()]
    suspected = judged(())
    names = templated([*inventories, *beside]) if suspected else set()
    problems += judged(names) if names else suspected
    problems += _oversized_files(file for file, meant in found.items() if not meant)
    return problems + [fault for given in extra_variables() if given[:1] in "[{" for fault in _inline_faults(given)]


def early_faults(source: str) -> list[str]:
    """Return the faults of the command line's inventory, when Ansible is about to read `source` as a part of it."""
    from ansible import context

    given = context.CLIARGS.get("inventory") or ()
    sources = (given,) if isinstance(given, str) else tuple(given)
    return _early_faults(sources or (source,))


@functools.cache
def _early_faults(sources: tuple[str, ...]) -> list[str]:
    """Return the inventory's faults, and the files of variables that are too big for Ansible to load safely."""
    found = faults(sources) + _oversized_files(file for folder in folders(sources) for file in variable_files(folder))
    forget()
    return found
