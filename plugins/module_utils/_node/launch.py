"""The first process of each unit: wait for what the program needs, then become that program.

The command comes from the deployment as a list, so no shell and no systemd specifier ever sees an argument.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import amend, credentials, deployment, memory_wait, paths, release
from .api import accepts, is_local
from .errors import NodeError
from .image import docker, run
from .store import Json, read_json, remove, write_bytes, write_json

_NO_RAY = "Could not ask the Ray head for its nodes."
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


def environment(spec: Json) -> dict[str, str]:
    return amend.environment(spec["release"], {**spec["env"], **credentials.read()["env"]})


def _furnish(home: Path) -> None:
    # Unless this file exists, Ray's head asks cloud metadata addresses where it is running.
    write_bytes(home / "ray_bootstrap_config.yaml", b"{}\n")
    # vLLM hands its whole environment to the Ray workers, except for the names in this file.
    (home / ".config/vllm").mkdir(parents=True, exist_ok=True)
    write_bytes(home / ".config/vllm/ray_non_carry_over_env_vars.json", b'["VLLM_API_KEY"]\n')


def _read(unit: str) -> tuple[Json, Json]:
    document = read_json(paths.DEPLOYMENT) or {"units": {}}
    spec = document["units"].get(unit)
    if not spec:
        raise NodeError(f"{paths.DEPLOYMENT} has no entry for {unit}. Run site.yml.")
    return document, spec


def _tidy(scratch: Path) -> None:
    """The containers' shared temporary folder loses what is from before the boot, as /tmp does."""
    scratch.mkdir(exist_ok=True)
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    for path in scratch.iterdir():
        with contextlib.suppress(OSError):
            if path.lstat().st_mtime < booted:
                remove(path)


def prepare(unit: str) -> None:
    """All that comes before the release's own programs. It runs as the service's user."""
    document, spec = _read(unit)
    write_json(deployment.started_file(unit), {"fingerprint": deployment.present().fingerprint(unit)}, 0o600)
    env, needs = {**os.environ, **environment(spec)}, spec["needs"]
    _furnish(Path(env["HOME"]))
    if "container" in spec:
        _tidy(paths.CACHE / spec["release"] / "tmp")
    # network-online.target can be reached before the fabric has its addresses.
    for address in needs["addresses"]:
        _wait(f"the address {address}", lambda address=address: is_local(address))  # type: ignore[misc]
    if needs.get("memory"):  # ends well within the start's own limit, so that its error is the one that is shown
        memory_wait.wait(needs["memory"], min(memory_wait.SECONDS, document["start_timeout"] / 2))
    if needs["ray_head"]:
        _wait(f"the Ray head at {needs['ray_head']}", lambda: accepts(needs["ray_head"]))
    if unit != "vllm-serve":
        for session in sorted(paths.RAY_TEMP.glob("session_2*"))[:-2]:  # Ray never removes its old logs
            remove(session)


def _ray_arguments(needs: Json) -> list[str]:
    return ["-c", _AWAIT_RAY_NODES, needs["ray_head"], *needs["ray_nodes"]]


def _key(unit: str) -> dict[str, str]:
    return {"VLLM_API_KEY": credentials.read()["engine_key"]} if unit == "vllm-serve" else {}


def _in_venv(unit: str, spec: Json) -> NoReturn:
    prepare(unit)
    env, python = {**os.environ, **environment(spec)}, paths.RELEASES / spec["release"] / "venv/bin/python"
    if spec["needs"]["ray_nodes"] and subprocess.call([python, *_ray_arguments(spec["needs"])], env=env):
        raise NodeError(_NO_RAY)
    print(f"Starting {unit} from the release {spec['release']}", flush=True)
    os.execve(spec["argv"][0], spec["argv"], env | _key(unit))


def in_image(spec: Json) -> dict[str, str | None]:
    """The changes to an image's own environment."""
    return {**dict.fromkeys(spec["container"]["unset"]), **environment(spec)}


def _in_container(unit: str, spec: Json) -> NoReturn:
    """As root, which must not write to the service's folders itself."""
    if subprocess.call([paths.RUNTIME, "prepare", unit], user=paths.USER, group=paths.USER, extra_groups=[]):
        raise SystemExit(1)
    folder = paths.RELEASES / spec["release"]
    image = release.require_receipt(folder)["image"]
    env = {**{name: value for name, value in os.environ.items() if name.startswith("RAY_")}, **in_image(spec)}
    # The workers in Ray's container open the files that the server's arguments name.
    words = [*spec["container"]["arguments"], *spec["env"].values()]
    options = [*run.as_a_rank(), *run.files(spec["release"], image, words)]
    if spec["needs"]["ray_nodes"]:
        given = run.opening(image, ["python", *_ray_arguments(spec["needs"])], env)
        if subprocess.run(run.command(unit, folder, options), env=docker.ENVIRONMENT, input=given.encode()).returncode:
            raise NodeError(_NO_RAY)
    print(f"Starting {unit} from the release {spec['release']}, which is {image['name']}", flush=True)
    run.become(unit, folder, options, run.opening(image, spec["argv"], {**env, **_key(unit)}))


def launch(unit: str) -> NoReturn:
    _, spec = _read(unit)
    if ("container" in spec) != (os.getuid() == 0):  # the switch was cut short
        raise NodeError(f"The unit {unit} does not fit the release {spec['release']}. Run site.yml.")
    if "container" in spec:
        _in_container(unit, spec)
    _in_venv(unit, spec)
