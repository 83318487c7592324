"""Check that each node can keep its weights where the inventory says, and plan moving them there."""

from collections.abc import Iterator

from .....module_utils._node.schema.facts import Facts, StoreFacts
from .....module_utils._node.schema.job_specs import StoreJob
from .....module_utils._node.transfer.caches import MOST_FILES
from ...config.findings import Finding, join_truncated
from ...config.settings import Settings


def caches_of(node: Facts) -> list[str]:
    return node["state"]["caches"]["folders"] if "caches" in node["state"] else []


def move(settings: Settings, node: Facts) -> StoreJob | None:
    moves = "store" in node["state"] and node["state"]["store"]["moves"]
    return StoreJob(path=settings.store, caches=caches_of(node)) if moves else None


def _where_kept(store: StoreFacts) -> str:
    if not store["renamed_to"]:
        return ""
    return (
        f"{store['place']} becomes a link, so their folder is renamed to {store['renamed_to']} until the link goes. "
        "Links in the new store lead to them."
    )


def findings(settings: Settings, name: str, node: Facts) -> Iterator[Finding]:
    for folder in node["state"]["caches"]["crowded"] if "caches" in node["state"] else ():
        message = f"{folder} has more than {MOST_FILES:,} files, and only that many are searched for weights."
        yield Finding("store", "warn", message, "Name smaller folders in spark_model_caches.", name)
    if not (store := node["state"].get("store")):
        return
    if store["fault"]:
        yield Finding("store", "fail", store["fault"], node=name)
    elif store["is_doubtful"]:
        message = f"spark_model_store is {settings.store}, which is on the system's disk: nothing is mounted there."
        yield Finding("disk", "fail", message, "Mount its disk.", name)
    if store["moves"] and store["other_files"]:
        message = f"Only our weights move. These are not ours, and stay: {join_truncated(store['other_files'])}."
        yield Finding("store", "warn", message, _where_kept(store), name)
    if store["left_behind"]:
        yield Finding("store", "warn", store["left_behind"], "Its weights are not moved, but fetched again.", name)
