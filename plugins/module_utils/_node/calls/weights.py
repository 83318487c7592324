"""Delete weights that nothing needs, or that have been moved to another store."""

from ..base import run_lock
from ..model import store_move, weight_store
from ..schema.json_values import Json


def prune(check_mode: bool, folders: list[str]) -> Json:
    if check_mode:
        return {"changed": True}
    with run_lock.renewing():
        return {"changed": bool(weight_store.prune(folders)), "other_files": weight_store.all_other_files()}


def settle(check_mode: bool) -> Json:
    """Delete the old copies of the models that have been moved to another store."""
    if not check_mode:
        with run_lock.renewing():
            store_move.settle()
    return {"changed": True}
