"""The files that the ranks' units name as EnvironmentFile: one for each unit, and one with the owner's variables.

The files are written from the deployment at each switch. Each ends with a digest of its variables. If a unit gets a
wrong digest, because a file is damaged or the switch was cut short, it takes the variables from the deployment instead.
"""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from ..base.scrub import Scrubber
from ..base.store import FORMAT, read_text
from ..schema import paths
from ..schema.deployments import Container, Deployment, runtime_of
from ..schema.json_values import digest
from ..schema.slots import Slot

_HEADER = f"# Written by gb10.cluster, format {FORMAT}. The next run replaces any edit: use spark_env.\n"
_OURS, _OWNERS = "GB10_ENV_ID", "GB10_OWNER_ENV_ID"


def of_unit(slot: Slot, unit: str) -> Path:
    return paths.ETC / f"{slot.unit(unit)}.env"


def _is_valid_for_systemd(value: str) -> bool:
    """Tell whether systemd accepts a value. It would refuse the whole file for a byte order mark or a noncharacter."""
    return not any(c == "\ufeff" or "\ufdd0" <= c <= "\ufdef" or ord(c) & 0xFFFE == 0xFFFE for c in value)


def _ours(document: Deployment, unit: str) -> dict[str, str]:
    public = document.get("public_env", ())
    return {
        name: value
        for name, value in document["units"][unit]["env"].items()
        if name in public and _is_valid_for_systemd(value)
    }


def _owner_variables(document: Deployment, env: Mapping[str, str]) -> dict[str, str]:
    """Return the owner's variables, or none if root starts the unit: a recipe's LD_PRELOAD must not reach root."""
    as_root = any(isinstance(runtime_of(spec), Container) for spec in document["units"].values())
    return {} if as_root else {name: value for name, value in env.items() if _is_valid_for_systemd(value)}


def _assignments(env: Mapping[str, str], mark: str) -> str:
    def quoted(value: str) -> str:
        return value if re.fullmatch(r"[\w/.,:=@+-]*", value) else '"' + re.sub(r'["\\`$]', r"\\\g<0>", value) + '"'

    return "".join(f"{name}={quoted(value)}\n" for name, value in [*sorted(env.items()), (mark, digest(env))])


def texts(slot: Slot, document: Deployment, owners: Mapping[str, str]) -> dict[Path, str]:
    """Return each file's text. A deployment from the first version of gb10.cluster has none."""
    if "public_env" not in document:
        return {}
    files, scrubber = (
        {slot.own(paths.OWNER_ENV): _HEADER + _assignments(_owner_variables(document, owners), _OWNERS)},
        Scrubber(()),
    )
    for unit, spec in document["units"].items():
        words = "\n".join(scrubber.text(shlex.quote(word)) for word in spec["argv"])
        command = "".join(f"#   {line}\n" for line in words.splitlines())
        comment = f"# `gb10-node launch {unit}` waits for what the unit needs, and then runs:\n{command}\n"
        files[of_unit(slot, unit)] = _HEADER + comment + _assignments(_ours(document, unit), _OURS)
    return files


def from_systemd(document: Deployment, unit: str, owners: Mapping[str, str]) -> dict[str, str]:
    """Return the files' variables as systemd passed them to this process, so that a drop-in's EnvironmentFile wins."""
    written = {_OURS: _ours(document, unit), _OWNERS: _owner_variables(document, owners)}
    if any(os.environ.get(mark) != digest(env) for mark, env in written.items()):
        return {}
    return {name: os.environ.get(name, value) for env in written.values() for name, value in env.items()}


def differing(slot: Slot, document: Deployment, owners: Mapping[str, str]) -> dict[Path, str]:
    """Return the wanted text of each file that is missing or different on the node."""
    return {path: text for path, text in texts(slot, document, owners).items() if read_text(path) != text}
