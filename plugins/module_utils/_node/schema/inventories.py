"""The inventories that a cluster was given, as each node keeps them for `gb10 init` and `gb10 backup`."""

from typing import Annotated, TypedDict

from .shapes import UNCHECKED

# The secrets that no deployment holds. Only the latest inventory keeps them, so that a revoked one is gone.
CLUSTER_SECRETS = ("vars/spark_api_key", "vars/spark_tls_", "vars/spark_alert_url")


class Snapshot(TypedDict):
    """An inventory. Its parts are JSON text, since the order of models and options counts, and our files sort keys."""

    tree: str  # `hosts` and `vars`, with a marker in the place of each secret
    secrets: dict[str, str]  # those that this node gets anyway, by their paths in the tree
    files: dict[str, str]  # the recipes, mods, patches and locks that the tree names, in base64


class Changes(TypedDict):
    latest: str  # a snapshot's id
    time: float
    settings: Annotated[dict[str, tuple[float, str]], UNCHECKED]  # when each was last changed, and by whom
    seen: dict[str, float]  # up to when each of the recent controllers has applied the changes


class Inventories(TypedDict):
    node: str
    changes: Changes
    snapshots: dict[str, Snapshot]
    deployments: dict[str, str]  # the snapshot that made each deployment in a history, by the deployment's digest


class Recorded(TypedDict):
    """What a node reports of its `Inventories`."""

    node: str
    changes: Changes
    snapshots: dict[str, Snapshot]
    running: dict[str, str | None]  # the snapshot of each model that is to run here, if a run has confirmed it
