"""Find the mistakes in one inventory or variable file: what Ansible would skip, overwrite or misread.

Each message is written to follow the file's name. No message quotes a value, which may be a secret.
"""

import contextlib
import difflib
import re
import shlex
import string
from collections import Counter
from collections.abc import Collection, Iterator

import yaml

from .. import serve_args, variables
from ..bounded_yaml import MAX_VALUES, TooBig

MAX_HOSTS = 10_000
_SECTIONS = ("hosts", "vars", "children")
_MERGE = "tag:yaml.org,2002:merge"
_INVISIBLE = re.compile("[\xa0\u2000-\u200d\u202f\u2060\u3000\ufeff]")
_COMMENTED = re.compile(
    r"""(?!(True|False|None|[\d.]+)\s+#)[^\s"'{\[]+\s+[#;]"""
)  # Ansible drops it only after a literal
_Entry = tuple[yaml.Node, yaml.Node]


def invisible_character_fault(text: str, line: int) -> str | None:
    """Describe the first no-break space or invisible character in `text`. Ansible reads these as ordinary text."""
    found = _INVISIBLE.search(text)
    if not found:
        return None
    kind = "a no-break space" if found[0] == "\xa0" else f"the invisible character U+{ord(found[0]):04X}"
    return f"has {kind} in line {line}, as text pasted from a web page does. Use plain spaces"


def _host_count(pattern: str) -> int:
    """Count the hosts that a name with ranges such as `[1:9]`, `[a:f]` or `[1:9:2]` stands for."""
    count = 1
    for first, last, step in re.findall(r"\[([^\[\]:]*):([^\[\]:]+)(?::([^\[\]:]+))?\]", pattern):
        with contextlib.suppress(ValueError):  # no range, or one that Ansible refuses
            low, high = (string.ascii_letters.index(end) if end.isalpha() else int(end) for end in (first or "0", last))
            count *= len(range(low, high + 1, int(step or 1))[: MAX_HOSTS + 1])
    return count


def _misspelled(name: str) -> str | None:
    """Return the variable meant by a typo such as spark-model or sprak_model. `settings` sees only `spark_` names."""
    prefix, _, rest = name.lower().replace("-", "_").partition("_")
    if name.lower().startswith("spark_") or f"spark_{rest}" not in variables.declared():
        return None
    return f"spark_{rest}" if difflib.get_close_matches(prefix, ["spark"], 1, 0.8) and prefix.isalpha() else None


class _Hosts:
    """Counts a file's hosts, and the values that Ansible copies for each of them."""

    def __init__(self) -> None:
        self.hosts = self.values = 0

    def add(self, pattern: str, values: int, line: int) -> Iterator[str]:
        count = _host_count(pattern)
        self.hosts += count
        self.values += count * values
        if self.hosts > MAX_HOSTS or self.values > MAX_VALUES:
            raise TooBig(
                f"passes the limit of {MAX_HOSTS:,} hosts, or {MAX_VALUES:,} values of theirs, in line {line}. Check "
                "the range"
            )
        if not count:
            yield f"has a range in line {line} that holds no host. Put the lower end first"


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [part for entry in node.value for part in entry]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _walk(node: yaml.Node) -> Iterator[yaml.Node]:
    """Yield a node and all its descendants. A node is yielded again for each alias to it."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(_children(node))


def entries(node: yaml.Node) -> dict[str, _Entry]:
    """Return a mapping's keys and values by name, with those that `<<` merges in. Any other node has none."""
    merged: dict[str, _Entry] = {}
    own: dict[str, _Entry] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
        if key.tag == _MERGE:
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = entries(source) | merged
        else:
            own[key.value if isinstance(key, yaml.ScalarNode) else "?"] = key, value
    return merged | own


def _is_empty(node: yaml.Node) -> bool:
    return node.tag.endswith(":null") or not node.value


def _parsed_key(key: yaml.ScalarNode) -> object:
    """Return a key as YAML parses it. 3.1 and 3.10 come out the same, and so do 7 and 007."""
    try:
        return yaml.constructor.SafeConstructor().construct_object(key)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError):  # a tag of Ansible's, or no real date
        return key.value


def _belongs_to(variable: str, name: str) -> bool:
    """Tell whether `name` reads like an entry of that variable's mapping."""
    if variable == "spark_env":
        return name.isupper()
    return variable == "spark_vllm_args" and name.lstrip("-").replace("_", "-") in serve_args.KNOWN


class Tree:
    """Checks a YAML, JSON or TOML file. `templated` has the names that templates use, which may hold anything."""

    def __init__(self, root: yaml.Node, text: str, templated: Collection[str]) -> None:
        self._root, self._text, self._templated = root, text, templated
        self._uses = Counter(_walk(root))
        self._hosts = _Hosts()

    def _line(self, key: yaml.Node) -> int:
        if key.start_mark:
            return int(key.start_mark.line) + 1
        return self._text.count("\n", 0, max(self._text.find(str(key.value)), 0)) + 1  # TOML keeps no positions

    def _at(self, key: yaml.Node) -> str:
        name = re.split(r"[:=\s]", key.value)[0] if isinstance(key, yaml.ScalarNode) else "?"
        return f"'{name}' in line {self._line(key)}"

    def _is_reused(self, node: yaml.Node) -> bool:
        """Tell whether aliases refer to a value, so that it has an effect wherever it is written."""
        values = [value for _, value in entries(node).values()]
        return self._uses[node] > 1 or (bool(values) and all(map(self._is_reused, values)))

    def key_mistakes(self) -> Iterator[str]:
        for node in self._uses:
            seen: dict[object, yaml.Node] = {}
            for key, _ in node.value if isinstance(node, yaml.MappingNode) else []:
                if not isinstance(key, yaml.ScalarNode):
                    yield f"has braces in place of a name in line {self._line(key)}. Put a template in quotes"
                elif unseen := invisible_character_fault(key.value, self._line(key)):
                    yield unseen
                elif key.tag == _MERGE:
                    pass
                elif (first := seen.setdefault(key.value, key)) is not key:
                    yield (
                        f"has {self._at(key)} and also in line {self._line(first)}, and Ansible keeps only the last. "
                        "Join the two, or rename one"
                    )
                elif (first := seen.setdefault(_parsed_key(key), key)) is not key:
                    yield (
                        f"has {self._at(first)} and {self._at(key)}, which YAML reads as the same value, so Ansible "
                        "keeps only the last. Put both in quotes"
                    )

    def _variables(self, node: yaml.Node) -> Iterator[str]:
        before = ""
        for name, (key, value) in entries(node).items():
            if name.startswith(("spark_", "ansible_")) and re.search(r"[:=\s]", name):
                yield f"has {self._at(key)} without a colon and a space after it. Write 'name: value'"
            elif name in self._templated:
                pass
            elif meant := _misspelled(name):
                yield f"has {self._at(key)}, which has no effect. Write {meant}"
            elif _belongs_to(before, name):
                yield f"has {self._at(key)} beside {before}, where it has no effect. Indent it under {before}"
            elif name in variables.declared() or not self._is_reused(value):
                inner = (entry for part in _walk(value) for entry in entries(part).items())
                if buried := next((key for name, (key, _) in inner if name in variables.declared()), None):
                    yield (
                        f"has {self._at(buried)} inside {self._at(key)}, where it has no effect. Check the "
                        "indentation: a host goes directly under 'hosts', and a variable under its host or 'vars'"
                    )
            before = name

    def _host(self, name: str, key: yaml.Node, value: yaml.Node) -> Iterator[str]:
        yield from self._hosts.add(name, sum(1 for _ in _walk(value)), self._line(key))
        if name in _SECTIONS or name in variables.declared() or name == "ansible_host":
            yield f"has {self._at(key)} among the hosts, so Ansible takes it for one. Check its indentation"
        elif not key.tag.endswith(":str") and key.tag.startswith("tag:"):
            yield f"has the host {self._at(key)}, which YAML does not read as text. Put it in quotes"
        elif not isinstance(value, yaml.MappingNode) and not _is_empty(value):
            yield (
                f"gives the host {self._at(key)} something other than variables, and Ansible stops reading there. "
                f"Write it as {name}: {{ansible_host: ADDRESS, spark_node: NUMBER}}"
            )
        yield from self._variables(value)

    def _section(self, name: str, key: yaml.Node, value: yaml.Node) -> Iterator[str]:
        if isinstance(value, yaml.ScalarNode) and name != "vars" and re.fullmatch(r"\S+", value.value):
            yield from self._hosts.add(value.value, 1, self._line(key))
        elif not isinstance(value, yaml.MappingNode) and not value.tag.endswith(":null"):
            yield f"has no mapping under {self._at(key)}. Write each entry as 'name:' or 'name: value', with no dash"
        elif name == "vars":
            yield from self._variables(value)
        elif name == "children":
            yield from self._groups(value)
        else:
            for host, entry in entries(value).items():
                yield from self._host(host, *entry)

    def _groups(self, node: yaml.Node) -> Iterator[str]:
        for name, (key, group) in entries(node).items():
            skipped = [
                inner
                for section, (inner, value) in entries(group).items()
                if section not in _SECTIONS and not self._is_reused(value)
            ]
            is_group = isinstance(group, yaml.MappingNode) or group.tag.endswith(":null")
            if self._is_reused(group):
                pass
            elif name in _SECTIONS and (skipped or not is_group):
                yield f"has {self._at(key)} where a group belongs, so Ansible skips it. Indent it under its group"
            elif not is_group or name in variables.declared():
                yield (
                    f"has {self._at(key)} where a group belongs, so Ansible skips it. A variable goes under a group's "
                    "'vars' or into group_vars/spark.yml, and a host under a group's 'hosts'"
                )
            else:
                for inner in skipped:
                    yield (
                        f"has {self._at(inner)} directly under the group {self._at(key)}, so Ansible skips it. A "
                        "group has only 'hosts', 'vars' and 'children': check the spelling and the indentation"
                    )
            for section, entry in entries(group).items():
                if section in _SECTIONS:
                    yield from self._section(section, *entry)

    def _whole(self, mistakes: Iterator[str]) -> Iterator[str]:
        if not isinstance(self._root, yaml.MappingNode) and not _is_empty(self._root):
            yield f"has no mapping in line {self._line(self._root)}. Write each entry as 'name: value', with no dash"
        yield from self.key_mistakes()
        yield from mistakes

    def as_inventory(self) -> Iterator[str]:
        configures_plugin = "plugin" in entries(self._root)
        return self._whole(iter(()) if configures_plugin else self._groups(self._root))

    def as_variables(self) -> Iterator[str]:
        return self._whole(self._variables(self._root))


def _words(line: str) -> list[str]:
    """Split a host's line as Ansible does. There are no words if a quote stays open."""
    try:
        return shlex.split(line, comments=True) if re.search(r"""['"\\#]""", line) else line.split()
    except ValueError:
        return []


def ini(text: str) -> Iterator[str]:
    """Yield the mistakes in an INI inventory."""
    group, section, hosts = "ungrouped", "hosts", _Hosts()
    assigned: dict[tuple[str, str, str], tuple[int, str]] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if header := re.match(r"\[([^:\]\s]+)(?::(hosts|vars|children))?\]\s*(#|$)", line):
            group, section = header[1], header[2] or "hosts"
        if header or not line or line[0] in "#;":
            continue
        if unseen := invisible_character_fault(
            re.split("=" if section == "vars" else "[#\"']", line)[0].rstrip(), number
        ):
            yield unseen
            continue
        if re.fullmatch(r"\[[^\]]*\]?", line):
            yield f"has a heading in line {number} that is none of [GROUP], [GROUP:vars] and [GROUP:children]"
            continue
        owner, *assignments = [group, line] if section == "vars" else _words(line) or [""]
        if section == "children" and assignments:
            yield f"has more than a group's name in line {number}. A host goes under [{group}]"
            continue
        if section == "hosts":
            yield from hosts.add(owner, len(assignments), number)
            if not owner:
                yield f"has a quote in line {number} that is not closed"
            elif "=" in owner or owner.endswith(":"):
                yield f"has no host's name at the start of line {number}. A variable goes under [{group}:vars]"
        for name, equals, value in (map(str.strip, assignment.partition("=")) for assignment in assignments):
            first, earlier = assigned.setdefault((section, owner, name), (number, value))
            if not equals or re.search(r"[\s:]", name):
                place = f". A host goes under [{group}]" if section == "vars" else ""
                yield f"has something other than name=value in line {number}{place}"
            elif meant := _misspelled(name):
                yield f"has '{name}' in line {number}, which has no effect. Write {meant}"
            elif section == "vars" and name in variables.declared() and _COMMENTED.match(value):
                yield f"has a comment in line {number}, which Ansible takes for part of {name}. Give it its own line"
            elif earlier != value:
                yield f"sets {name} of '{owner}' in line {number} and also in line {first}. Ansible keeps only the last"
