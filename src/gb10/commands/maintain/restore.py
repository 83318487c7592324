"""`gb10 restore`."""

import json
import shlex
from pathlib import Path

import click

from ... import options


@click.command("restore", epilog="Example: gb10 restore sparks.backup -i sparks --ask-vault-pass")
@options.target
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--keep-settings", is_flag=True, help="Leave the inventory as it is, and restore only the rest.")
@options.yes
@options.as_json
def command(target: options.Target, file: Path, keep_settings: bool, yes: bool, as_json: bool) -> None:
    """Put a backup on the inventory's Sparks, and its settings into that inventory. `gb10 up` then serves it."""
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import versions
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import join_truncated
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import ledger, snapshots
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.play import this_run
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.leaving import yes_or_no

    from ... import inventory, node_calls, run_playbook
    from ...handover import backup_file, inventory_writing, restored_inventory, restoring, vault

    sealed = backup_file.read(file)
    passwords = vault.passwords(target)
    backup, settings = backup_file.decrypt(file, sealed, passwords), inventory.load_for_connecting(target)
    nodes, silent = node_calls.call(target, "backup.read", {name: {} for name in settings.names})
    if silent:  # such a node may belong to another cluster, or know of a revoked key
        raise node_calls.failure("A restore needs every node of the inventory, so nothing was changed.", silent)
    plan = restoring.plan(backup, settings, nodes)
    with inventory.refusals():
        rewrite = None if keep_settings else restored_inventory.prepare(target, settings, backup, plan, passwords[0])
    lines = []
    if rewrite:
        consequence = f"This gives {rewrite.hosts_file} the backup's settings: {join_truncated(rewrite.differences)}."
        run_playbook.confirmed(target, yes_or_no(consequence), yes)
        with inventory.refusals():
            copy = restored_inventory.write(rewrite, target, plan.tree)
        lines.append(f"{rewrite.hosts_file} has the backup's settings. The earlier one is {copy}.")
    ours = snapshots.Portable(plan.tree | {"vars": snapshots.without_credentials(plan.tree["vars"])}, backup["files"])
    changes = ledger.after(None, ours, "", this_run.person(), backup["time"])
    kinds = {"keys": plan.keys, "locks": backup["locks"], "models": backup["models"], "images": backup["images"]}
    placed = settings.everywhere(api_address=ours.tree["vars"].get("spark_api_address"))
    arguments = {
        name: {
            "kinds": kinds,
            "counts": backup.get("usage", []),
            "decisions": plan.decisions,
            "inventory": plan.decisions and {"node": name, "changes": changes, "snapshot": ours.for_node(placed, name)},
        }
        for name in settings.names
    }
    if failed := node_calls.call(target, "backup.restore", arguments)[1]:
        raise node_calls.failure("Not every node has the backup. Put that right, and restore again.", failed)
    lines.append(
        f"{', '.join(settings.names)} have the backup's keys, locks, revisions, decisions and usage."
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
