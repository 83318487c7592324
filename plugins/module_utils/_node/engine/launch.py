"""The first process of each unit: wait for what the unit's program needs, then exec that program.

The command comes from the deployment as a list, so no shell and no systemd specifier ever sees an argument.
"""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from ..base import credentials, models, owners_env
from ..base.api import accepts, is_local
from ..base.errors import NodeError
from ..base.store import remove, write_bytes, write_json
from ..host import page_cache
from ..model import weight_store
from ..release import post_install, release_folders
from ..release.container import docker, run
from ..schema import paths
from ..schema.deployments import Container, Deployment, Needs, Rehearsal, UnitSpec, Venv, runtime_of
from ..schema.slots import Slot
from ..transfer import artifact
from . import deployment, env_files, memory_wait, start_order

_RAY_QUERY_FAILED = "Could not ask the Ray head for its nodes."
_AWAIT_RAY_NODES = """
import sys, time
import ray
ray.init(address=sys.argv[1], logging_level="ERROR", log_to_driver=False)
said = None
while missing := set(sys.argv[2:]) - {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}:
    if missing != said:
        print("Waiting for the Ray nodes", ", ".join(sorted(missing)), flush=True)
    said = missing
    time.sleep(0.5)
ray.shutdown()
"""


def _wait(what: str, condition: Callable[[], bool]) -> None:
    if not condition():
        print(f"Waiting for {what}", flush=True)
        while not condition():
            time.sleep(0.25)


def environment(spec: UnitSpec | Rehearsal) -> dict[str, str]:
    return post_install.environment(spec["release"], spec["env"])


def _planned_names(slot: Slot) -> list[str]:
    """Return the variable names of a slot's deployment. Models on the same release share one list of these names."""
    units = (deployment.read(slot) or deployment.EMPTY.document)["units"].values()
    return [name for spec in units for name in (*spec["env"], *credentials.env(slot))]


def _write_home_files(home: Path, planned: Iterable[str]) -> None:
    # Unless this file exists, Ray's head asks cloud metadata addresses where it is running.
    write_bytes(home / "ray_bootstrap_config.yaml", b"{}\n")
    # vLLM hands its whole environment to the Ray workers, except for the names in this file. Older releases
    # overwrite a worker's own NCCL_* and VLLM_* that way. Each worker has all planned variables from its own unit.
    (home / ".config/vllm").mkdir(parents=True, exist_ok=True)
    names = json.dumps(sorted({"VLLM_API_KEY", *planned, *models.from_all(_planned_names)}))
    write_bytes(home / ".config/vllm/ray_non_carry_over_env_vars.json", f"{names}\n".encode())


def _read(slot: Slot, unit: str) -> tuple[Deployment, UnitSpec]:
    document = deployment.read(slot) or deployment.EMPTY.document
    spec = document["units"].get(unit)
    if not spec:
        raise NodeError(f"{slot.own(paths.DEPLOYMENT)} has no entry for {unit}. Run site.yml.")
    owners = credentials.env(slot)
    return document, owners_env.joined(spec, owners | env_files.from_systemd(document, unit, owners))


def _tidy(scratch: Path) -> None:
    """Delete what is older than the boot from the containers' shared temporary folder, as happens in /tmp."""
    scratch.mkdir(exist_ok=True)
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    for path in scratch.iterdir():
        with contextlib.suppress(OSError):
            if path.lstat().st_mtime < booted:
                remove(path)


def _await_weights(folder: Path) -> None:
    """Wait for the store's disk, and refuse weights that were edited through their name in the owner's cache."""
    _wait(f"the model store {weight_store.chosen()} to be mounted", lambda: not weight_store.absence())
    if edited := artifact.edited_by_owner(folder):
        raise NodeError(
            f"{folder / edited[0]} is linked from a cache, and was changed there. Run site.yml, which fetches it again."
        )


def prepare(slot: Slot, unit: str) -> None:
    """Note the start, and wait for what the unit's program needs. This runs as the service's user."""
    document, spec = _read(slot, unit)
    now = deployment.present(slot)
    # With variables from a file that was edited by hand, the next run has to restart the unit.
    edited = env_files.from_systemd(document, unit, now.secret_env) and env_files.differing(
        slot, document, now.secret_env
    )
    write_json(
        deployment.started_file(slot, unit), {"fingerprint": "edited" if edited else now.fingerprint(unit)}, 0o600
    )
    env, needs = environment(spec), spec["needs"]
    _write_home_files(Path({**os.environ, **env}["HOME"]), env)
    if slot.name:
        slot.ray_temp.mkdir(exist_ok=True)
    if isinstance(runtime_of(spec), Container):
        _tidy(paths.CACHE / spec["release"] / "tmp")
    for address in needs["addresses"]:
        _wait(f"the address {address}", lambda address=address: is_local(address))  # type: ignore[misc]
    _await_weights(Path(document["model"]["path"]))
    page_cache.drop(paths.ARTIFACTS["models"])  # also the last model's files, which take the same room
    if needs.get("memory"):  # ends well within the start's own limit, so that its error is the one that is shown
        memory_wait.wait(slot, needs["memory"], min(memory_wait.SECONDS, document["start_timeout"] / 2))
    if ray_head := needs["ray_head"]:
        _wait(f"the Ray head at {ray_head}", lambda: accepts(ray_head))
    if unit != "vllm-serve":
        for session in sorted(slot.ray_temp.glob("session_2*"))[:-2]:  # Ray never removes its old logs
            remove(session)


def _ray_arguments(needs: Needs) -> list[str]:
    return ["-c", _AWAIT_RAY_NODES, str(needs["ray_head"]), *needs["ray_nodes"]]


def _key(unit: str) -> dict[str, str]:
    return {"VLLM_API_KEY": credentials.read()["engine_key"]} if unit == "vllm-serve" else {}


def _in_venv(slot: Slot, unit: str, spec: UnitSpec, venv: Venv) -> NoReturn:
    prepare(slot, unit)
    env = {**os.environ, **environment(spec)}
    if spec["needs"]["ray_nodes"] and subprocess.call([venv.python, *_ray_arguments(spec["needs"])], env=env):
        raise NodeError(_RAY_QUERY_FAILED)
    start_order.take_turn(slot, _read(slot, unit)[0], unit)
    print(f"Starting {unit} from the release {spec['release']}", flush=True)
    os.execve(spec["argv"][0], spec["argv"], env | _key(unit))


def in_image(spec: UnitSpec | Rehearsal, container: Container) -> dict[str, str | None]:
    """Return the changes to an image's own environment."""
    return {**dict.fromkeys(container.unset), **environment(spec)}


def _in_container(slot: Slot, unit: str, spec: UnitSpec, container: Container) -> NoReturn:
    """Start the unit's container. This runs as root, so the service's user prepares its own folders."""
    preparing = [str(paths.RUNTIME), *slot.options, "prepare", unit]
    if subprocess.call(preparing, user=paths.USER, group=paths.USER, extra_groups=[]):
        raise SystemExit(1)
    folder = paths.RELEASES / spec["release"]
    image = release_folders.require_receipt(folder)["image"]
    env = {
        **{name: value for name, value in os.environ.items() if name.startswith("RAY_")},
        **in_image(spec, container),
    }
    # The workers in Ray's container open the files that the server's arguments name.
    words = [*container.arguments, *spec["env"].values()]
    options = [*run.rank_options(), *run.files(spec["release"], image, words)]
    if spec["needs"]["ray_nodes"]:
        given = run.opening(image, ["python", *_ray_arguments(spec["needs"])], env)
        if subprocess.run(
            run.command(slot.unit(unit), folder, options), env=docker.ENVIRONMENT, input=given.encode()
        ).returncode:
            raise NodeError(_RAY_QUERY_FAILED)
    start_order.take_turn(slot, _read(slot, unit)[0], unit)
    print(f"Starting {unit} from the release {spec['release']}, which is {image['name']}", flush=True)
    run.become(slot.unit(unit), folder, options, run.opening(image, spec["argv"], {**env, **_key(unit)}))


def launch(slot: Slot, unit: str) -> NoReturn:
    """Wait for what a unit needs, and then run its program from a venv or in a container."""
    _, spec = _read(slot, unit)
    runtime = runtime_of(spec)
    if isinstance(runtime, Container) != (os.getuid() == 0):  # the switch was cut short
        raise NodeError(f"The unit {unit} does not fit the release {spec['release']}. Run site.yml.")
    if isinstance(runtime, Container):
        _in_container(slot, unit, spec, runtime)
    _in_venv(slot, unit, spec, runtime)
