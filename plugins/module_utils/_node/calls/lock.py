"""Take or release the lock that allows one run at a time, and repair and back up the stored files."""

from ..base import remembered, run_lock
from ..base.errors import NodeError
from ..diagnostics import damage
from ..host import connectx_flash, install
from ..schema.decisions import Decisions
from ..schema.json_values import Json
from ..transfer import share


def take(_: bool, run: Json, timeout: int, known: Decisions | None = None, dead: str | None = None) -> Json:
    """Take the lock. Refuse if anything was decided since the run has read the decisions that are `known`."""
    if holder := run_lock.take(run, timeout, dead):
        return {"holder": holder}
    if known and remembered.has_news_for(known):
        raise NodeError("Another run has changed the cluster since this one began, so this one stops. Run it again.")
    mended, left = damage.mend()
    changed = install.restrict_old_files() or bool(mended)
    return {"changed": changed, "mended": mended, "damaged": left, "is_flashing": bool(connectx_flash.running())}


def give_back(_: bool, run: Json) -> Json:
    if (run_lock.holder() or {"run": run})["run"]["id"] == run["id"]:
        damage.refresh_spare_copies()
        if share.secret():
            share.close()
    run_lock.give_back(run)
    return {}
