"""`gb10 restore`."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ... import find_inventory, options
from ...errors import BadInput

if TYPE_CHECKING:
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import Settings

    from ...backup_file import Backup
    from ...restoring import Restore

_ELSEWHERE = "Nothing was changed. Restore into an inventory that `gb10 init` has written, or add --keep-settings."


@dataclass(frozen=True)
class _Rewrite:
    hosts_file: Path
    text: bytes
    files: dict[str, bytes]
    differences: list[str]


def _differences(settings: Settings, tree: dict[str, Any]) -> list[str]:
    """Name the settings that the inventory has otherwise. Where it downloads from is its own matter."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import snapshots, trees

    own = trees.of(settings)["vars"]
    ours = trees.of(settings) if settings.refusals else snapshots.take(settings).tree
    wanted = {name: value for name, value in tree["vars"].items() if name not in snapshots.DOWNLOADS or name not in own}
    has = {name: value for name, value in ours["vars"].items() if name not in snapshots.DOWNLOADS}
    return trees.differences(ours | {"vars": has}, tree | {"vars": wanted})


def _rewrite(
    target: options.Target, settings: Settings, backup: Backup, plan: Restore, password: bytes
) -> _Rewrite | None:
    """Return the inventory with the backup's settings, or None if it has them. Its way to the hosts stays."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import snapshots, trees
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.inventory import inventory_files
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.variables import KEPT

    from ... import inventory_writing

    if not (differences := _differences(settings, plan.tree)):
        return None
    source, secrets, own = Path(target.inventory[0]), inventory_writing.Secrets(), trees.of(settings)["vars"]
    hosts_file = source / find_inventory.FILE if source.is_dir() else source
    tree = trees.with_secrets(
        plan.tree, lambda path, value: KEPT if plan.on_nodes.get(path) == value else secrets.refer(path, value)
    )
    for name in (name for name in snapshots.DOWNLOADS if name in tree["vars"] and name not in own):
        if snapshots.without_credentials(one := {name: tree["vars"][name]}) != one:
            tree["vars"][name] = secrets.refer(f"vars/{name}", one[name])
    tree["vars"]["spark_as_of"] = backup["time"]
    text = inventory_writing.with_settings(inventory_files.text(hosts_file), tree, snapshots.DOWNLOADS)
    if len(target.inventory) > 1 or not text or hosts_file.read_bytes().startswith(b"$ANSIBLE_VAULT"):
        raise BadInput(f"The backup has other settings, and they cannot be written into {source}. {_ELSEWHERE}")
    files = inventory_writing.decoded(backup["files"]) | secrets.file(password)
    inventory_writing.require_room(hosts_file.parent, files)
    return _Rewrite(hosts_file, text.encode(), files, differences)


def _apply(rewrite: _Rewrite, target: options.Target, tree: dict[str, Any]) -> Path:
    """Write the inventory, and return the copy of the earlier one. Undo that if other files overrule the settings."""
    from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import write_bytes

    from ... import inventory, inventory_writing

    file, folder, before = rewrite.hosts_file.resolve(), rewrite.hosts_file.parent, rewrite.hosts_file.read_bytes()
    copies = (f"{rewrite.hosts_file.name}{f'.{number}' * bool(number)}.bak" for number in range(1000))
    copy = next(name for name in copies if not (folder / name).exists())
    new = {name: data for name, data in rewrite.files.items() if not (folder / name).exists()} | {copy: before}
    mode = file.stat().st_mode & 0o777
    try:
        inventory_writing.write(folder, new)
        write_bytes(file, rewrite.text, mode)
        if left := _differences(inventory.load(target), tree):
            raise BadInput(f"{left[0]} is also set outside {file.name}, so the backup's would not count. {_ELSEWHERE}")
    except BaseException:
        write_bytes(file, before, mode)
        for name in new:
            (folder / name).unlink(missing_ok=True)
        raise
    return folder / copy


@click.command("restore", epilog="Example: gb10 restore sparks.backup -i sparks --ask-vault-pass")
@options.target
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--keep-settings", is_flag=True, help="Leave the inventory as it is, and restore only the rest.")
@options.yes
@options.as_json
def command(target: options.Target, file: Path, keep_settings: bool, yes: bool, as_json: bool) -> None:
    """Put a backup on the inventory's Sparks, and its settings into that inventory. `gb10 up` then serves it."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import ledger, snapshots, versions
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import join_truncated
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import this_run
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.leaving import yes_or_no

    from ... import backup_file, inventory, inventory_writing, node_calls, restoring, run_playbook, vault

    sealed = backup_file.read(file)
    passwords = vault.passwords(target)
    backup, settings = backup_file.decrypt(file, sealed, passwords), inventory.load_for_connecting(target)
    nodes, silent = node_calls.call(target, "backup.read", {name: {} for name in settings.names})
    if silent:  # such a node may belong to another cluster, or know of a revoked key
        raise node_calls.failure("A restore needs every node of the inventory, so nothing was changed.", silent)
    plan = restoring.plan(backup, settings, nodes)
    with inventory.refusals():
        rewrite = None if keep_settings else _rewrite(target, settings, backup, plan, passwords[0])
    lines = []
    if rewrite:
        consequence = f"This gives {rewrite.hosts_file} the backup's settings: {join_truncated(rewrite.differences)}."
        run_playbook.confirmed(target, yes_or_no(consequence), yes)
        with inventory.refusals():
            copy = _apply(rewrite, target, plan.tree)
        lines.append(f"{rewrite.hosts_file} has the backup's settings. The earlier one is {copy}.")
    ours = snapshots.Portable(plan.tree | {"vars": snapshots.without_credentials(plan.tree["vars"])}, backup["files"])
    changes = ledger.after(None, ours, "", this_run.person(), backup["time"])
    kinds = {"keys": plan.keys, "locks": backup["locks"], "models": backup["models"], "images": backup["images"]}
    placed = settings.everywhere(api_address=ours.tree["vars"].get("spark_api_address"))
    arguments = {
        name: {
            "kinds": kinds,
            "decisions": plan.decisions,
            "inventory": plan.decisions and {"node": name, "changes": changes, "snapshot": ours.for_node(placed, name)},
        }
        for name in settings.names
    }
    if failed := node_calls.call(target, "backup.restore", arguments)[1]:
        raise node_calls.failure("Not every node has the backup. Put that right, and restore again.", failed)
    lines.append(
        f"{', '.join(settings.names)} have the backup's keys, locks, revisions and decisions."
        if plan.decisions
        else "The cluster lives, so it keeps its own keys and decisions."
    )
    lines += [f"Revoked since the backup, and not restored: {', '.join(plan.revoked)}."] * bool(plan.revoked)
    if backup["version"] != versions.of_collection():
        lines.append(
            f"gb10.cluster {backup['version']} made the backup. This version may ship other locks and presets."
        )
    flags = ["--ask-vault-pass"] * bool(rewrite and inventory_writing.VAULT_FILE in rewrite.files)
    following = shlex.join(["gb10", "up", *(word for each in target.inventory for word in ("-i", each)), *flags])
    result = {
        "ok": True,
        "nodes": settings.names,
        "settings": rewrite.differences if rewrite else [],
        "revoked": plan.revoked,
    }
    click.echo(
        json.dumps(result | {"next": following}, indent=2) if as_json else "\n".join([*lines, f"\nNext: {following}"])
    )
