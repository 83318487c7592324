"""Make the inventory of an installed cluster from what its nodes have recorded, for `gb10 init`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import ledger, trees
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.variables import KEPT

from .. import node_calls
from ..errors import BadInput
from ..first_inventory import Host, name
from ..options import Target
from . import inventory_writing

Json = dict[str, Any]


@dataclass(frozen=True)
class Recorded:
    tree: Json
    files: dict[str, bytes]
    names: dict[str, str]  # the cluster's name for each host that was given, by its name in the draft
    notes: list[str]


def _connection(host: Host) -> Json:
    return {key: value for key, value in host.variables.items() if key != "ansible_host"}


def _hosts(recorded: Json, given: Mapping[str, Host], known_as: Mapping[str, str]) -> tuple[Json, dict[str, str]]:
    """Return the cluster's hosts, each reached as it was given or else like the others, and then the new ones."""
    model = next((host for host in given.values() if not host.local), None)
    hosts = {each: own | (_connection(replace(model, port=None)) if model else {}) for each, own in recorded.items()}
    names = {}
    for draft, host in given.items():
        number = max(own["spark_node"] for own in hosts.values()) + 1
        while name(number) in hosts:
            number += 1
        names[draft] = known_as[draft] if known_as.get(draft) in recorded else name(number)
        own = recorded.get(names[draft], {"spark_node": number})
        hosts[names[draft]] = host.variables | {key: value for key, value in own.items() if key != "ansible_host"}
    return hosts, names


def read(target: Target, given: Mapping[str, Host], password: bytes | None) -> Recorded | None:
    """Return what the hosts' cluster runs, or None if they have no record. A `password` puts secrets into a vault."""
    answers, silent = node_calls.call(target, "backup.recall", {each: {} for each in given})
    if silent:
        raise node_calls.failure("No inventory was written.", silent)
    recalled = {each: answer["recalled"] for each, answer in answers.items() if answer["recalled"]["inventories"]}
    if len({each["decisions"]["cluster"] for each in recalled.values()} - {""}) > 1:
        raise BadInput(f"{', '.join(given[each].given for each in recalled)} belong to different clusters. Name one's.")
    if not (found := ledger.read(recalled.values())):
        return None
    secrets, before = inventory_writing.Secrets(), found.running.tree["hosts"]
    tree = trees.with_secrets(
        found.running.tree, lambda path, value: secrets.refer(path, value) if password and value != KEPT else KEPT
    )
    hosts, names = _hosts(
        tree["hosts"], given, {draft: each["inventories"]["node"] for draft, each in recalled.items()}
    )
    notes = [
        f"{each} was not given, so it has the address that the last run used, {own['ansible_host']}."
        for each, own in before.items()
        if each not in names.values()
    ]
    notes += [f"{each} is new to the cluster, and `gb10 up` adds it." for each in hosts if each not in before]
    files = inventory_writing.decoded(found.running.files) | (secrets.file(password) if password else {})
    return Recorded(
        {"hosts": hosts, "vars": tree["vars"] | {"spark_as_of": found.changes["time"]}}, files, names, notes
    )
