"""Print what the node code makes of the files under a folder. Modules copy `paths` when imported, hence a process."""

import base64
import json
import sys
from pathlib import Path

from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths


def moved(value):
    if isinstance(value, dict):
        return {moved(name): moved(entry) for name, entry in value.items()}
    return Path(sys.argv[1], value.relative_to("/")) if isinstance(value, Path) else value


def main():
    vars(paths).update(moved({name: value for name, value in vars(paths).items() if name.isupper()}))
    from ansible_collections.gb10.cluster.plugins.module_utils._node.base import credentials, lockfile
    from ansible_collections.gb10.cluster.plugins.module_utils._node.engine import deployment, history
    from ansible_collections.gb10.cluster.plugins.module_utils._node.gateway import routing
    from ansible_collections.gb10.cluster.plugins.module_utils._node.model import model_source, weight_store
    from ansible_collections.gb10.cluster.plugins.module_utils._node.network import network_backup
    from ansible_collections.gb10.cluster.plugins.module_utils._node.release import release_folders
    from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.slots import FIRST
    from ansible_collections.gb10.cluster.plugins.module_utils._node.transfer import artifact
    from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog import member

    now = deployment.present(FIRST)
    folder = paths.RELEASES / now.document["release"]
    [accepted] = history.summary(FIRST, now)
    model = {"name": "lab/tiny-chat", "revision": "main", "draft": None, "files": {}}
    found = {
        "units": list(now.document["units"]),
        "credentials": credentials.read() | {"env": credentials.env(FIRST)},
        "accepted": [accepted["is_present"], accepted["is_wanted"], round(history.speed(FIRST, accepted["id"]))],
        "unit files": sorted(history.stored(FIRST, accepted["id"]).unit_files),
        "release": release_folders.require_receipt(folder)["nccl"]["version"],
        "lock": lockfile.pins((folder / "requirements.txt").read_text())["vllm"],
        "sealed": {
            kind: [each["digest"] for each in artifact.folders_in(root).values()]
            for kind, root in paths.ARTIFACTS.items()
        },
        "commit": model_source.describe(model, model_source.Access({}, False, stores=weight_store.places(None)))[
            "commit"
        ],
        "gateway": [routing.public(), routing.addresses(FIRST)],
        "watched": [member.document(FIRST)["leads"], member.Member(FIRST).status["restarts"]],
        "backup": {
            name: [entry["versions"][0]["mode"], base64.b64decode(entry["versions"][0]["data"]).split()[0].decode()]
            for name, entry in network_backup.read().items()
        },
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
