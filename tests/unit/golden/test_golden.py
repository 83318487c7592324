"""What a pair, a ring and two replicas get, compared with the files in this folder.

A difference here restarts, rebuilds or readdresses every cluster. If it is meant, run with GB10_UPDATE_GOLDEN=1.
"""

import json
import os
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.store import remove
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import env_files
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.json_values import digest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST

from tests.unit.controller.clusters import inventory, make

HERE = Path(__file__).parent
CLUSTERS = {
    "pair": {"count": 2},
    "ring": {"count": 3, "spark_env": {"OWN": "secret"}},
    "replicas": {"count": 4, "spark_nodes_per_replica": 2, "spark_executor": "native"},
}


def shortened(value):
    """Put a digest in the place of each lock, which has thousands of lines."""
    if isinstance(value, dict):
        return {key: shortened(entry) for key, entry in value.items()}
    return f"text {digest(value)}" if isinstance(value, str) and "--hash" in value else value


def as_text(value):
    return json.dumps(shortened(value), indent=1, sort_keys=True) + "\n"


def place(node, path):
    """Units are the same on every node."""
    return Path(path).name if path.startswith("/etc/systemd/") else f"{node}/{Path(path).name}"


def files_of(made):
    document = made.as_json()
    setup = document.pop("setup")
    files = {"release-id": f"{made.first.release}\n"}
    for name, node in document["nodes"].items():
        deployment = document["models"][""]["nodes"][name].pop("deployment")
        files[f"{name}/deployment.json"] = as_text(deployment)
        files |= {f"{name}/{Path(path).name}": text for path, text in node["fabric_change"].pop("files").items()}
        files |= {place(name, path): text for path, text in setup[name]["writes"].items()}
        files |= {f"{name}/{path.name}": text for path, text in env_files.texts(FIRST, deployment, {}).items()}
        files[f"{name}/firewall.nft"] = setup[name]["firewall_rules"]
        if gateway := setup[name]["gateway"]:
            files[f"{name}/haproxy.cfg"] = gateway["config"]
    return files | {"plan.json": as_text(document)}


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_cluster_gets_what_the_golden_files_say(cluster):
    folder, made = HERE / cluster, files_of(make(inventory(**CLUSTERS[cluster])))
    if os.environ.get("GB10_UPDATE_GOLDEN"):
        remove(folder)
        for name, text in made.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    assert made == {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
