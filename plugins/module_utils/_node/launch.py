"""The first process of each unit: wait for what the program needs, then become that program.

The command comes from the deployment as a list, so no shell and no systemd specifier ever sees an argument.
"""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import credentials, deployment, memory_wait, paths
from .api import accepts, is_local
from .errors import NodeError
from .store import Json, read_json, remove, write_bytes, write_json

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
    return {**spec["env"], **credentials.read()["env"]}


def _furnish(home: Path) -> None:
    # Unless this file exists, Ray's head asks cloud metadata addresses where it is running.
    write_bytes(home / "ray_bootstrap_config.yaml", b"{}\n")
    # vLLM hands its whole environment to the Ray workers, except for the names in this file.
    (home / ".config/vllm").mkdir(parents=True, exist_ok=True)
    write_bytes(home / ".config/vllm/ray_non_carry_over_env_vars.json", b'["VLLM_API_KEY"]\n')


def launch(unit: str) -> NoReturn:
    document = read_json(paths.DEPLOYMENT) or {"units": {}}
    spec = document["units"].get(unit)
    if not spec:
        raise NodeError(f"{paths.DEPLOYMENT} has no entry for {unit}. Run site.yml.")
    write_json(deployment.started_file(unit), {"fingerprint": deployment.present().fingerprint(unit)}, 0o600)
    env, needs = {**os.environ, **environment(spec)}, spec["needs"]
    _furnish(Path(env["HOME"]))
    # network-online.target can be reached before the fabric has its addresses.
    for address in needs["addresses"]:
        _wait(f"the address {address}", lambda address=address: is_local(address))  # type: ignore[misc]
    if needs.get("memory"):  # ends well within the start's own limit, so that its error is the one that is shown
        memory_wait.wait(needs["memory"], min(memory_wait.SECONDS, document["start_timeout"] / 2))
    if needs["ray_head"]:
        _wait(f"the Ray head at {needs['ray_head']}", lambda: accepts(needs["ray_head"]))
    if needs["ray_nodes"]:
        python = paths.RELEASES / spec["release"] / "venv/bin/python"
        if subprocess.call([python, "-c", _AWAIT_RAY_NODES, needs["ray_head"], *needs["ray_nodes"]], env=env):
            raise NodeError("Could not ask the Ray head for its nodes.")
    if unit == "vllm-serve":
        env["VLLM_API_KEY"] = credentials.read()["engine_key"]
    else:
        for session in sorted(paths.RAY_TEMP.glob("session_2*"))[:-2]:  # Ray never removes its old logs
            remove(session)
    print(f"Starting {unit} from the release {spec['release']}", flush=True)
    os.execve(spec["argv"][0], spec["argv"], env)
