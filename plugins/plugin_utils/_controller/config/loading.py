"""Check the inventory's variables, and turn them into typed settings."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Collection, Iterator, Mapping, Sized
from dataclasses import fields, replace
from typing import Any

from ....module_utils._node.schema import slots
from . import setting_rules, variables
from .findings import MAX_PROBLEMS, Finding, Refusal
from .settings import GROUP, MAX_NODES, PER_HOST, ModelSettings, Node, Settings

MAX_NUMBER = 245  # a node's host number is 9 + spark_node
# Names reserved for documentation never resolve, so a host under one is a placeholder.
_PLACEHOLDERS = (".example", ".invalid", ".example.com", ".example.net", ".example.org")


def _nodes(hosts: Mapping[str, Mapping[str, Any]], problems: list[str]) -> tuple[Node, ...]:
    nodes: dict[int, Node] = {}
    for name, given in sorted(hosts.items()):
        try:
            number = variables.convert("spark_node", given.get("spark_node"))
        except ValueError as error:
            problems.append(f"{name}: {error}")
            continue
        if number is None:
            problems.append(f"{name} has no spark_node. Give each host its own number; the lowest is the head.")
        elif not 1 <= number <= MAX_NUMBER:
            problems.append(f"{name} has spark_node {number}; it must be from 1 to {MAX_NUMBER}.")
        elif number in nodes:
            problems.append(f"{nodes[number].name} and {name} both have spark_node {number}. Give each its own.")
        else:
            nodes[number] = Node(name, number, str(given.get("ansible_host") or name))
    return tuple(node for _, node in sorted(nodes.items()))


def check_size(hosts: Sized) -> None:
    """Refuse a group with no hosts or too many, before anything else about them is checked."""
    if not hosts:
        raise Refusal(
            f"The inventory has no hosts in the group '{GROUP}'. Check the path after -i, and compare the file with "
            "inventories/spark-pair/hosts.yml."
        )
    if len(hosts) > MAX_NODES:
        raise Refusal(f"The group '{GROUP}' has {len(hosts)} hosts; a cluster has at most {MAX_NODES}.")


def _unknown(name: str, with_hint: bool) -> str:
    if not with_hint:
        return f"{name} is not a variable of gb10.cluster."
    known = {entry.removeprefix("spark_"): entry for entry in variables.declared()}
    typed = name.lower().removeprefix("spark_")
    close = difflib.get_close_matches(typed, known, 1, 0.6) or [entry for entry in known if typed in entry][:1]
    hint = f"Did you mean {known[close[0]]}?" if close else "docs/reference/variables.md lists those that exist."
    return f"{name} is not a variable of gb10.cluster. {hint}"


def _shared(name: str, hosts: Mapping[str, Mapping[str, Any]]) -> Any:
    values = {host: variables.convert(name, given.get(name)) for host, given in sorted(hosts.items())}
    first, *others = values
    differing = [host for host in others if values[host] != values[first]]
    if differing:
        raise ValueError(
            f"{name} differs between {first} and {', '.join(differing)}. It applies to the whole cluster: set it "
            f"once, under the vars of the group '{GROUP}'."
        )
    return setting_rules.tidy(name, values[first])


def _by_host(name: str, hosts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    values = {}
    for host, given in sorted(hosts.items()):
        try:
            values[host] = setting_rules.tidy(name, variables.convert(name, given.get(name)))
        except ValueError as error:
            alone = any(other.get(name) != given.get(name) for other in hosts.values())
            raise ValueError(f"{host}: " * alone + str(error)) from None
    return values


def load(hosts: Mapping[str, Mapping[str, Any]]) -> Settings:
    """Check each host's `spark_` variables and `ansible_host`. All problems are reported together."""
    check_size(hosts)
    problems: list[str] = []
    nodes = _nodes(hosts, problems)
    given = {name for entries in hosts.values() for name in entries if name.lower().startswith("spark_")}
    unknown = sorted(given - variables.declared().keys())
    problems += [_unknown(name, place < MAX_PROBLEMS) for place, name in enumerate(unknown)]
    values: dict[str, Any] = {}
    for name in sorted(variables.declared().keys() - {"spark_node"}):
        try:
            values[name.removeprefix("spark_")] = (_by_host if name in PER_HOST else _shared)(name, hosts)
        except ValueError as error:
            problems.append(str(error))
    if values.get("models") is not None:
        problems += [
            f"spark_models and {name} are both set. Make the latter an entry of spark_models, or remove one of them."
            for name in ("spark_model", "spark_recipe")
            if any(entries.get(name) not in (None, "") for entries in hosts.values())
        ]
    if problems:
        raise Refusal(*problems)
    envs, limits = values.pop("env"), values.pop("gpu_clock_limit")
    shared = {
        key: value
        for key, value in envs[nodes[0].name].items()
        if all((key, value) in env.items() for env in envs.values())
    }
    own = {host: {key: value for key, value in env.items() if key not in shared} for host, env in envs.items()}
    nodes = tuple(replace(node, env=own[node.name], gpu_clock_limit=limits[node.name]) for node in nodes)
    names_executor = any(entries.get("spark_executor") for entries in hosts.values())
    values |= {"nodes": nodes, "env": shared, "names_executor": names_executor, "entries": values.pop("models")}

    def fields_of(kind: type) -> dict[str, Any]:
        return {each.name: values[each.name] for each in fields(kind) if each.name in values}

    defaults = ModelSettings(**fields_of(ModelSettings))
    return Settings(**fields_of(Settings), models=(defaults,), defaults=defaults, given=hosts)


def conflicts(settings: ModelSettings) -> Iterator[Finding]:
    """Yield a failure for each combination of values that is not allowed."""
    count, size = len(settings.all_members), settings.nodes_per_replica
    if size and count % size:
        sizes = ", ".join(str(each) for each in range(1, count + 1) if not count % each)
        message = f"spark_nodes_per_replica is {size}, and {count} nodes do not divide into groups of {size}."
        yield Finding("replicas", "fail", message, f"Use one of {sizes}, or change the number of nodes.")


def port_clashes(settings: Settings, numbers: Collection[int] = (0,)) -> Iterator[Finding]:
    """Yield a failure for each two settings that name the same port. The head may listen on all of them."""
    firsts = {"engine": settings.engine_port, "ray": settings.ray_port}
    firsts |= {"watchdog": settings.watchdog_port} if settings.watchdog else {}
    ports = [("api", settings.api_port), *((name, slots.port(firsts[name], n)) for name in firsts for n in {*numbers})]
    further = " Each further model takes the ports that are 10 higher." * any(numbers)
    for (one, port), (other, same) in itertools.combinations(ports, 2):
        if port == same:
            message = f"spark_{one}_port and spark_{other}_port are both {port}.{further}"
            yield Finding("ports", "fail", message, "Give each a port of its own.")
    for name in {name for name, port in ports if port > 65535}:
        yield Finding("ports", "fail", f"spark_{name}_port leaves no room above it.{further}", "Lower it.")


def without_removed_node(settings: Settings) -> Settings:
    """Return the settings without the node that remove_node.yml removes. Call it before spark_models is read."""
    names = ", ".join(settings.names)
    if not settings.remove:
        raise Refusal(f"Say which node leaves: -e spark_remove=NODE, with one of {names}.")
    if settings.remove not in settings.names:
        raise Refusal(
            f"spark_remove is '{settings.remove}', and the group '{GROUP}' has {names}. Name one of them; a node keeps "
            "its line in the inventory until it has been removed."
        )
    if len(settings.nodes) == 1:
        raise Refusal(f"{settings.remove} is the last node. To take gb10.cluster off it, run uninstall.yml.")
    return settings.everywhere(nodes=tuple(node for node in settings.nodes if node.name != settings.remove))


def refuse_placeholders(settings: Settings) -> None:
    found = [node for node in settings.nodes if node.host.lower().rstrip(".").endswith(_PLACEHOLDERS)]
    if found:
        raise Refusal(
            f"{', '.join(f'{node.name} ({node.host})' for node in found)}: the inventory still has the sample's "
            "placeholder. Set ansible_host to the name or address at which you reach each Spark over SSH."
        )


def require_named_node(settings: Settings, playbook: str | None) -> None:
    """Refuse lend.yml or reclaim.yml without its node, and spark_lend in any other playbook."""
    if playbook and not getattr(settings, playbook):
        raise Refusal(
            f"Say which node to {playbook}: -e spark_{playbook}=NODE, with one of {', '.join(settings.names)}."
        )
    if settings.lend and playbook != "lend":
        raise Refusal(f"spark_lend is '{settings.lend}', and only lend.yml lends a node. Run that, or leave it out.")
