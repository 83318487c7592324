"""`gb10-node`: the internal program that our systemd units and jobs run.

Python keeps no bytecode for an archive, so each command imports, and thereby compiles, only what it needs.
"""

import pkgutil
import sys
from pathlib import Path

from .base import jobs
from .base.errors import NodeError
from .schema.job_specs import ImageJob, kind_of, release_job_type
from .schema.slots import Slot

_JOBS = {
    "fabric": "network.fabric:apply",
    "model": "model.model_job:stage",
    "nccl": "release.nccl:stage",
    "release": "release.release:stage",
    "store": "model.store_move:stage",
    "system": "host.system_packages:stage",
    "update": "host.os_update:stage",
}
_IMAGE_JOB = "release.container.stage:stage"


def _do_job(job: jobs.Job) -> None:
    kind = kind_of(job.name)
    is_image = kind == "release" and release_job_type(job.spec) is ImageJob
    pkgutil.resolve_name(f"{__package__}.{_IMAGE_JOB if is_image else _JOBS[kind]}")(job)


def _do(slot: Slot, arguments: list[str]) -> int | str | None:
    match arguments:
        case ["job", name] if kind_of(name) in _JOBS:
            return jobs.execute(name, _do_job)
        case ["router"]:
            from .router import daemon as router

            return router.run()
        case ["metrics"]:
            from .metrics import daemon as metrics

            return metrics.run()
        case ["catch-up"]:
            from .metrics import catching_up

            catching_up.run()
        case ["launch", unit]:
            from .engine import launch

            launch.launch(slot, unit)
        case ["prepare", unit]:
            from .engine import launch

            launch.prepare(slot, unit)
        case ["contain", unit]:
            from .release.container import run

            run.contain(unit)
        case ["discard", unit]:
            from .release.container import docker

            docker.discard(slot.unit(unit))
        case ["share", *addresses]:
            from .transfer import share

            return share.serve(addresses)
        case ["watchdog"]:
            from .watchdog import daemon

            daemon.watch(slot)
        case ["step", file]:
            from .watchdog import takeover

            takeover.execute(slot, Path(file))
        case ["fabric-undo"]:
            from .network import fabric_undo

            return fabric_undo.undo()
        case _:
            return "gb10-node is run by the units of gb10.cluster, not by hand."
    return None


def main() -> int | str | None:
    arguments = sys.argv[1:]
    slot = Slot(arguments.pop(0).removeprefix("--slot=") if arguments and arguments[0].startswith("--slot=") else "")
    try:
        return _do(slot, arguments)
    except NodeError as error:
        return str(error)
