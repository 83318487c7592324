"""Change the fabric's netplan file as a transaction, prove the links, and close our ports to the LAN."""

from ..base.errors import NodeError
from ..base.store import file_diff, read_text
from ..network import fabric, firewall, temporary_addresses
from ..network.ping import faults
from ..schema.job_specs import FabricChange
from ..schema.json_values import Json
from ..schema.paths import FIREWALL_RULES


def begin(check_mode: bool, change: FabricChange, undo_unit: str) -> Json:
    return fabric.begin(change, undo_unit, check_mode)


def wait(check_mode: bool) -> Json:
    return {"finished": True} if check_mode else fabric.await_applied(seconds=8)


def confirm(check_mode: bool) -> Json:
    return {} if check_mode else fabric.confirm()


def lend(check_mode: bool, change: FabricChange) -> Json:
    """Validate a change, and assign its addresses temporarily until netplan can run."""
    diff = fabric.begin(change, "", check_mode=True)["diff"]
    lent = temporary_addresses.lend(change["addresses"], check_mode)
    return {"changed": lent or check_mode, "diff": diff if check_mode else []}


def ping(_: bool, paths: list[Json]) -> Json:
    if found := faults(paths, patience=15):
        raise NodeError("\n".join(found))
    return {}


def load_firewall(check_mode: bool, rules: str) -> Json:
    diff = file_diff(FIREWALL_RULES, read_text(FIREWALL_RULES), rules)
    if not check_mode:
        firewall.load(rules)
    return {"changed": True, "diff": [diff]}
