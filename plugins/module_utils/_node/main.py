"""`gb10-node`: the private program behind our units and jobs."""

from __future__ import annotations

import sys
from collections.abc import Callable

from . import fabric, jobs, launch, model, nccl, release, share, system_packages
from .errors import NodeError
from .image import docker, run, stage
from .watchdog import daemon

_JOBS: dict[str, Callable[[jobs.Job], None]] = {
    "fabric": fabric.apply,
    "model": model.stage,
    "nccl": nccl.stage,
    "release": lambda job: (stage.stage if "image" in job.spec else release.stage)(job),
    "system": system_packages.stage,
}


def main() -> int | str:
    try:
        match sys.argv[1:]:
            case ["job", name] if name in _JOBS:
                return jobs.execute(name, _JOBS[name])
            case ["launch", unit]:
                launch.launch(unit)
            case ["prepare", unit]:
                launch.prepare(unit)
                return 0
            case ["contain", unit]:
                run.contain(unit)
            case ["discard", unit]:
                docker.discard(unit)
                return 0
            case ["share", *addresses]:
                return share.serve(addresses)
            case ["watchdog"]:
                daemon.watch()
            case ["fabric-undo"]:
                return fabric.undo()
    except NodeError as error:
        return str(error)
    return "gb10-node is run by the units of gb10.cluster, not by hand."
