"""Give an inventory the settings of a backup, and keep its hosts and its way to them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import write_bytes
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.inventory import inventory_files
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.remembered import snapshots, trees
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.settings import Settings
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.variables import KEPT

from .. import find_inventory, inventory
from ..errors import BadInput
from ..options import Target
from . import inventory_writing
from .backup_file import Backup
from .restoring import Restore

_ELSEWHERE = "Nothing was changed. Restore into an inventory that `gb10 init` has written, or add --keep-settings."


@dataclass(frozen=True)
class Rewrite:
    hosts_file: Path
    text: bytes
    files: dict[str, bytes]
    differences: list[str]


def _differences(settings: Settings, tree: dict[str, Any]) -> list[str]:
    """Name the settings that the inventory has otherwise. Where it downloads from is its own matter."""
    given = trees.of(settings)
    own, ours = given["vars"], given if settings.refusals else snapshots.take(settings).tree
    wanted = {name: value for name, value in tree["vars"].items() if name not in snapshots.DOWNLOADS or name not in own}
    has = {name: value for name, value in ours["vars"].items() if name not in snapshots.DOWNLOADS}
    return trees.differences(ours | {"vars": has}, tree | {"vars": wanted})


def prepare(target: Target, settings: Settings, backup: Backup, plan: Restore, password: bytes) -> Rewrite | None:
    """Return the inventory with the backup's settings, or None if it has them."""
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
    return Rewrite(hosts_file, text.encode(), files, differences)


def write(rewrite: Rewrite, target: Target, tree: dict[str, Any]) -> Path:
    """Write the inventory, and return the copy of the earlier one. Undo that if other files overrule the settings."""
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
