"""Get the settings out of a running play, or out of inventory files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils._node.facts import Facts
from . import companions, inventory_files, owner_files, presets, recipe, variables
from .findings import Refusal
from .settings import GROUP, Settings, load, without_leaver


def ours(given: Mapping[str, Any], evaluate: Callable[[Any], Any]) -> dict[str, Any]:
    names = [name for name in given if name.lower().startswith("spark_") or name == "ansible_host"]
    return {str(name): variables.plain(evaluate(given[name])) for name in names}


def read(hosts: Mapping[str, Mapping[str, Any]], sources: Sequence[str], removing: bool = False) -> Settings:
    """A recipe, preset or patch that cannot be used is noted in `refusals`: stopping or rolling back needs none.

    A node that is being removed goes first, so that they are fitted to the nodes that stay.
    """
    if not hosts and (faults := inventory_files.faults(sources)):
        raise Refusal(*faults)
    settings = without_leaver(load(hosts)) if removing else load(hosts)
    try:
        return companions.apply(presets.apply(recipe.apply(owner_files.with_diffs(settings, sources), sources)))
    except Refusal as refusal:
        return replace(settings, refusals=tuple(refusal.problems))


def plannable(settings: Settings) -> Settings:
    if settings.refusals:
        raise Refusal(*settings.refusals)
    return settings


def checked(hosts: Mapping[str, Mapping[str, Any]], sources: Sequence[str], removing: bool = False) -> Settings:
    return plannable(read(hosts, sources, removing))


def in_play(task_vars: Mapping[str, Any], evaluate: Callable[[Any], Any]) -> Settings:
    """`hostvars` lacks what a play or a role call sets, so that is taken from the task and given to every host."""
    hostvars = task_vars["hostvars"]
    own = ours(hostvars[task_vars["inventory_hostname"]], evaluate)
    from_play = {name: value for name, value in ours(task_vars, evaluate).items() if own.get(name) != value}
    from_play.pop("ansible_host", None)
    hosts = {str(host): ours(hostvars[host], evaluate) | from_play for host in task_vars["groups"].get(GROUP, [])}
    removing = bool(task_vars.get("_gb10_removing"))  # set by remove_node.yml
    settings = read(hosts, task_vars.get("ansible_inventory_sources") or [], removing)
    if settings.remove and not removing:
        raise Refusal(
            f"spark_remove is '{settings.remove}', and only remove_node.yml takes a node out. Run that playbook, or "
            "leave the variable out."
        )
    return settings


def answers(task_vars: Mapping[str, Any], names: Iterable[str], register: str, key: str) -> dict[str, Any]:
    """One key of a registered result, from those nodes that gave it."""
    results = {name: task_vars["hostvars"][name].get(register, {}) for name in names}
    return {name: variables.plain(result[key]) for name, result in results.items() if key in result}


def facts(task_vars: Mapping[str, Any], names: Sequence[str]) -> dict[str, Facts]:
    """What preflight read, of the nodes that answered."""
    found: dict[str, Facts] = answers(task_vars, names, "_preflight_observed", "facts")
    for name, heard in answers(task_vars, found, "_preflight_wire", "heard").items():
        found[name]["heard"] = heard
    return found
