"""Why Ansible found no hosts in an inventory's files. It only warns, and goes on with an empty inventory."""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from pathlib import Path

import yaml

_YAML = (".yml", ".yaml")
_LARGEST = 2**20  # anything longer that lies beside an inventory is not one


def _fault(file: Path) -> str | None:
    data = file.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "is UTF-16 text, which Ansible cannot read. Save it as plain UTF-8."
    if file.suffix not in _YAML and file.suffix.lower() in _YAML:
        return f"ends in {file.suffix}, and Ansible knows only {file.suffix.lower()}. Rename it."
    if data.startswith(codecs.BOM_UTF8) and file.suffix not in _YAML:
        return "starts with a byte-order mark, which Ansible cannot read in an INI inventory. Save it as plain UTF-8."
    text = data.decode("utf-8-sig", "replace")
    if not text.strip():
        return "is empty."
    for number, line in enumerate(text.splitlines(), 1):
        if "\N{NO-BREAK SPACE}" in line.partition("#")[0]:
            return f"has a no-break space in line {number}, as text pasted from a web page does. Type a plain space."
    try:
        if file.suffix in _YAML:
            yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, which may hold a secret
        return (
            f"is not valid YAML: {error.problem}, in line {error.problem_mark.line + 1 if error.problem_mark else 1}."
        )
    except yaml.YAMLError:
        return "is not valid YAML: it holds a control character."
    return None


def faults(sources: Iterable[str]) -> list[str]:
    files = [file for source in map(Path, sources) for file in (source, *sorted(source.glob("[!.]*")))]
    found = {file: _fault(file) for file in files if file.is_file() and file.stat().st_size < _LARGEST}
    return [f"{file} {fault}" for file, fault in found.items() if fault]
