"""Print what the node code makes of the files under a folder. Modules copy `paths` when imported, hence a process."""

import base64
import json
import sys
from pathlib import Path

from ansible_collections.gb10.cluster.plugins.module_utils._node import paths


def moved(value):
    if isinstance(value, dict):
        return {name: moved(entry) for name, entry in value.items()}
    return Path(sys.argv[1], value.relative_to("/")) if isinstance(value, Path) else value


def main():
    vars(paths).update(moved({name: value for name, value in vars(paths).items() if name.isupper()}))
    from ansible_collections.gb10.cluster.plugins.module_utils._node import (
        artifact,
        credentials,
        deployment,
        gateway,
        history,
        lockfile,
        model_source,
        network_backup,
        release,
    )
    from ansible_collections.gb10.cluster.plugins.module_utils._node.watchdog import member

    now = deployment.present()
    folder = paths.RELEASES / now.document["release"]
    [accepted] = history.summary(now)
    model = {"name": "lab/tiny-chat", "revision": "main", "draft": None, "files": {}}
    found = {
        "units": list(now.document["units"]),
        "credentials": credentials.read(),
        "accepted": [accepted["is_present"], accepted["is_wanted"], round(history.speed(accepted["id"]))],
        "unit files": sorted(history.bundle(accepted["id"]).unit_files),
        "release": release.require_receipt(folder)["nccl"]["version"],
        "lock": lockfile.pins((folder / "requirements.txt").read_text())["vllm"],
        "sealed": {
            kind: [each["digest"] for each in artifact.survey(root).values()] for kind, root in paths.ARTIFACTS.items()
        },
        "commit": model_source.describe(model, {}, False)["commit"],
        "gateway": [gateway.public(), gateway.addresses()],
        "watched": [member.document()["leads"], member.Member().status["restarts"]],
        "backup": {
            name: [entry["versions"][0]["mode"], base64.b64decode(entry["versions"][0]["data"]).split()[0].decode()]
            for name, entry in network_backup.read().items()
        },
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
