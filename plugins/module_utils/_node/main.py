"""`gb10-node`: the internal program that our systemd units and jobs run."""

import sys
from collections.abc import Callable
from pathlib import Path

from .base import jobs
from .base.errors import NodeError
from .engine import launch
from .host import os_update, system_packages
from .model import model_job, store_move
from .network import fabric, fabric_undo
from .release import nccl, release
from .release.container import docker, run, stage
from .schema.job_specs import ImageJob, PackagesJob, kind_of, release_job_type
from .schema.slots import Slot
from .transfer import share
from .watchdog import daemon, takeover

_RELEASE_JOBS: dict[type, Callable[[jobs.Job], None]] = {PackagesJob: release.stage, ImageJob: stage.stage}
_JOBS: dict[str, Callable[[jobs.Job], None]] = {
    "fabric": fabric.apply,
    "model": model_job.stage,
    "nccl": nccl.stage,
    "release": lambda job: _RELEASE_JOBS[release_job_type(job.spec)](job),
    "store": store_move.stage,
    "system": system_packages.stage,
    "update": os_update.stage,
}


def main() -> int | str:
    arguments = sys.argv[1:]
    slot = Slot(arguments.pop(0).removeprefix("--slot=") if arguments and arguments[0].startswith("--slot=") else "")
    try:
        match arguments:
            case ["job", name] if kind_of(name) in _JOBS:
                return jobs.execute(name, _JOBS[kind_of(name)])
            case ["router"]:
                from .router import server  # it needs h11, which is installed only where the router runs

                return server.run()
            case ["metrics"]:
                from .metrics import daemon as metrics  # the other commands start sooner without it

                return metrics.run()
            case ["launch", unit]:
                launch.launch(slot, unit)
            case ["prepare", unit]:
                launch.prepare(slot, unit)
                return 0
            case ["contain", unit]:
                run.contain(unit)
            case ["discard", unit]:
                docker.discard(slot.unit(unit))
                return 0
            case ["share", *addresses]:
                return share.serve(addresses)
            case ["watchdog"]:
                daemon.watch(slot)
            case ["step", file]:
                takeover.execute(slot, Path(file))
                return 0
            case ["fabric-undo"]:
                return fabric_undo.undo()
    except NodeError as error:
        return str(error)
    return "gb10-node is run by the units of gb10.cluster, not by hand."
