"""The lab's hosts.yml: written once, and after that edited one host at a time."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from lab.host import LabError, tool
from lab.image import LOGIN
from lab.layout import MIRROR_URL, Layout, address, node_number


def ssh_options(layout: Layout) -> list[str]:
    """Return the arguments with which ssh reaches a node from outside the lab's namespace."""
    options = (
        f"ProxyCommand={tool('nsenter')} --net={layout.namespace_path()} {tool('socat')} - TCP:%h:%p,nodelay",
        f"UserKnownHostsFile={layout.ssh}/known_hosts",
        f"ControlPath={layout.ssh}/%r@%h",
        "IdentitiesOnly=yes",
        "ServerAliveInterval=10",
    )
    return ["-F", "/dev/null", *(word for option in options for word in ("-o", option))]


def _connection(layout: Layout) -> dict[str, str]:
    return {
        "ansible_ssh_private_key_file": str(layout.ssh / "key"),
        "ansible_ssh_common_args": shlex.join(ssh_options(layout)),
    }


def moved(text: str, layout: Layout) -> str:
    """Return another lab's inventory, changed so that it reaches this lab."""
    document = yaml.safe_load(text)
    document["spark"]["vars"] |= _connection(layout)
    return yaml.safe_dump(document, sort_keys=False, width=1000)


def variables(layout: Layout, engine: Mapping[str, Any]) -> dict[str, Any]:
    """Return the group's variables: how to connect, where to download, and what the engine asks for."""
    return {
        "ansible_user": LOGIN,
        **_connection(layout),
        "ansible_pipelining": True,
        "spark_package_index": f"{MIRROR_URL}/simple",
        "spark_speed_margin": 70,  # all nodes and labs share the host's processors
        **engine,
        "spark_download_env": {"HF_ENDPOINT": MIRROR_URL, **engine.get("spark_download_env", {})},
        "spark_skip_checks": list(
            dict.fromkeys(["platform", "memory", "gpu_probe", *engine.get("spark_skip_checks", [])])
        ),
    }


def _entry(node: str) -> str:
    return f"{node}: {{ansible_host: {address(node)}, spark_node: {node_number(node)}}}\n"


def render(nodes: Sequence[str], group_variables: Mapping[str, Any]) -> str:
    """Return a whole inventory, with the variables last so that more can be appended."""
    lines = yaml.safe_dump(dict(group_variables), sort_keys=False, width=1000).splitlines(True)
    hosts = "".join(f"    {_entry(node)}" for node in nodes)
    return f"spark:\n  hosts:\n{hosts}  vars:\n" + "".join(f"    {line}" for line in lines)


def _compose(text: str) -> yaml.Node:
    document: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    if document is None:
        raise LabError("hosts.yml is empty")
    return document


def _parse(text: str) -> tuple[yaml.Node, yaml.MappingNode]:
    """The whole document, and its mapping of hosts."""
    try:
        document = found = _compose(text)
    except yaml.YAMLError as error:
        raise LabError(f"hosts.yml is not valid YAML: {error}") from error
    for name in ("spark", "hosts"):
        entries = found.value if isinstance(found, yaml.MappingNode) else []
        child = next((value for key, value in entries if key.value == name), None)
        if not isinstance(child, yaml.MappingNode):
            raise LabError("hosts.yml has no mapping of hosts under `spark: hosts:`")
        found = child
    assert isinstance(found, yaml.MappingNode)
    return document, found


def _line_after(node: yaml.Node) -> int:
    """A block's own end mark lies at the next key, beyond comments that are not the block's."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _line_after(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return int(node.end_mark.line) + bool(node.end_mark.column)


def _prefer(edited: str, document: yaml.Node) -> str:
    """Return the edited text, which keeps comments, if it says what the document says; else the document."""
    wanted: str = yaml.serialize(document, width=1000)
    try:
        return edited if yaml.serialize(_compose(edited), width=1000) == wanted else wanted
    except yaml.YAMLError:
        return wanted


def with_host(text: str, node: str) -> str:
    """Add a host unless it is listed, and leave the rest of the file as its owner wrote it."""
    document, hosts = _parse(text)
    if any(key.value == node for key, _ in hosts.value):
        return text
    lines = (text.rstrip("\n") + "\n").splitlines(True)
    lines.insert(_line_after(hosts), " " * hosts.start_mark.column + _entry(node))
    hosts.value += _compose(_entry(node)).value
    return _prefer("".join(lines), document)


def without_host(text: str, node: str) -> str:
    """Remove a host if it is listed, and leave the rest of the file as its owner wrote it."""
    document, hosts = _parse(text)
    for key, value in hosts.value:
        if key.value == node:
            lines = text.splitlines(True)
            del lines[key.start_mark.line : _line_after(value)]
            hosts.value.remove((key, value))
            return _prefer("".join(lines), document)
    return text
