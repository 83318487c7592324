"""Run a function of `in_container` under an image's own Python, and read its answer."""

import json
import os
from pathlib import Path

from ...base.errors import NodeError
from ...base.process import attempt, complaint
from ...schema import paths, unit_names
from ...schema.json_values import Json
from . import MARK, docker, run

_TIMEOUT_SECONDS = 900


def command(python: str, program: Path | str, step: str) -> list[str]:
    """Return the command that runs a step. The step reads its request from standard input."""
    module = "gb10_node.release.container.in_container"
    start = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main(sys.argv[2])"
    return [python, "-B", "-P", "-c", start, str(program), step]


def answer(output: str) -> Json | None:
    """Extract a step's result from the output of the image's Python."""
    _, marked, rest = output.rpartition(MARK)
    found = dict(json.loads(rest.partition("\n")[0])) if marked else None
    if found and "error" in found:
        raise NodeError(found["error"])
    return found


def ask(folder: Path, image: Json, step: str, request: Json) -> Json:
    """Run a step in a temporary container with no network or GPU, and return its result."""
    unit, options = f"look-{os.getpid()}", ["--network=none", "--env=NVIDIA_VISIBLE_DEVICES=void"]
    given = run.opening(image, command("python", paths.RUNTIME, step), {}) + json.dumps(request)
    words = run.command(unit, folder.resolve(), [*options, run.mount(paths.RUNTIME)])
    words.remove(f"--cgroup-parent={unit_names.slice_of(unit)}")  # the slice would outlive the container
    done = attempt(words, docker.ENVIRONMENT, _TIMEOUT_SECONDS, given)
    if done.returncode:
        docker.discard(unit)
    if not (found := answer(done.stdout)):
        raise NodeError(f"The Python of {image['name']} does not run as the user {paths.USER}:\n{complaint(done)}")
    return found
