"""`gb10 backup`."""

import json
import os
import time
from pathlib import Path

import click

from ... import options
from ...errors import BadInput, Failure


@click.command("backup", epilog="Example: gb10 backup sparks.backup -i spark-pair --ask-vault-pass")
@options.target
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.yes
@options.as_json
def command(target: options.Target, file: Path, yes: bool, as_json: bool) -> None:
    """Write the settings, keys, certificate, locks, revisions, decisions and usage to one encrypted file."""
    from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import usage
    from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import decisions
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import versions
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import (
        ledger,
        snapshots,
        trees,
    )
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import keys
    from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.rollout.leaving import yes_or_no

    from ... import inventory, node_calls, run_playbook
    from ...handover import backup_file, vault

    settings = inventory.load_for_connecting(target)
    if not os.access(file.absolute().parent, os.W_OK):
        raise BadInput(f"Cannot write {file}: {file.absolute().parent} is not a folder that you may write to.")
    if file.exists() and file.stat().st_size:
        if not backup_file.is_backup(file):
            raise BadInput(f"{file} exists and is no backup, so it is not overwritten. Name another file.")
        run_playbook.confirmed(target, yes_or_no(f"This replaces the backup {file}."), yes)
    password = vault.passwords(target, is_new=True)[0]
    nodes, silent = node_calls.call(target, "backup.read", {name: {} for name in settings.names})
    if not any(node["keys"] for node in nodes.values()):
        raise node_calls.failure("No node that answers has a cluster, so no backup was written.", silent)
    known = decisions.merged(node["recalled"]["decisions"] for node in nodes.values())
    recorded = ledger.read(node["recalled"] for node in nodes.values())
    with inventory.refusals():  # nodes that an earlier release has set up have no record
        running = recorded.running if recorded else snapshots.take(inventory.load(target))
    own = trees.of(settings)
    tree = trees.reveal(running.tree, trees.hide(own)[1])
    tree["vars"] |= {name: own["vars"][name] for name in snapshots.DOWNLOADS if name in own["vars"]}
    if lacking := trees.unknown(tree):
        raise node_calls.failure(f"No node that answers has {lacking[0]}, so no backup was written.", silent)
    present = keys.present({name: node["keys"] for name, node in nodes.items()}, known)
    if outdated := sorted(keys.outdated(present, known)):
        raise Failure(
            f"No node that answers has the present key {outdated[0]}, so no backup was written. Run `gb10 up`."
        )
    locks, models, images = (
        {name: each for node in reversed(nodes.values()) for name, each in node[kind].items()}
        for kind in ("locks", "models", "images")
    )
    backup = backup_file.Backup(
        version=versions.of_collection(),
        time=recorded.changes["time"] if recorded else time.time(),
        tree=tree,
        files=running.files,
        decisions=known,
        keys=present,
        locks=locks,
        models=models,
        images=images,
        usage=list(map(list, usage.latest(row for node in nodes.values() for row in node["usage"]))),
    )
    backup_file.write(file, backup, password)
    for name, fault in ((name, fault) for name, node in nodes.items() for fault in node["usage_faults"]):
        click.echo(f"Warning: {name}: {fault}", err=True)
    for name, why in silent.items():
        click.echo(f"Warning: {name} did not answer, so the backup is from the others: {why}", err=True)
    result = {"ok": True, "file": str(file), "nodes": list(nodes), "away": list(silent)}
    click.echo(json.dumps(result, indent=2) if as_json else f"Wrote {file}. It opens only with its vault password.")
