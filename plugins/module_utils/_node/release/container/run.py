"""Run a program in a release's image, as the service's user. The caller is root, which Docker's socket demands.

The command and its environment travel on standard input, so neither `ps` nor `docker inspect` shows a secret.
"""

import csv
import inspect
import io
import json
import os
import pwd
import re
import resource
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from ...base.errors import NodeError
from ...base.process import attempt, complaint
from ...base.store import read_text
from ...schema import paths, unit_names
from ...schema.json_values import Json
from ...transfer import artifact
from . import archive, docker, first

_PATH = re.compile(r"""(?:^|(?<=[=:,"'\s]))/[^\s"',:=]+""")
# The image has its own system folders, and our folders are mounted individually.
_NEVER_MOUNTED = re.compile(
    r"/(bin|boot|dev|lib\w*|proc|run|sbin|sys|usr|var/run|(etc|opt|var/lib|var/cache)/gb10)(/|$)"
)
_NEVER_MOUNTED_WHOLE = {
    "/",
    "/etc",
    "/opt",
    "/root",
    "/tmp",
    "/var",
    "/var/cache",
    "/var/lib",
    "/etc/passwd",
    "/etc/group",
}


def image_of(folder: Path) -> Json | None:
    """Return what a release's receipt says of its image; None for a venv."""
    return (artifact.receipt(folder) or {}).get("image")


def mount(source: Path, target: Path | None = None, writable: bool = False) -> str:
    fields, line = ["type=bind", f"source={source}", f"target={target or source}"], io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields if writable else [*fields, "readonly"])
    return f"--mount={line.getvalue()}"


def named_paths(words: Iterable[str], images_own: Sequence[str]) -> list[Path]:
    """Return the node's files and folders that arguments and variables name, unless they would hide the image's own."""
    named = {text for word in words for text in (word, word.partition("=")[2], *_PATH.findall(word))}
    found = {os.path.normpath(text) for text in named if re.match("/(?!/)", text) and os.path.exists(text)}
    return [
        path
        for path in map(Path, sorted(found - _NEVER_MOUNTED_WHOLE))
        if not _NEVER_MOUNTED.match(str(path))
        and (path.is_file() or path.is_dir())
        and not any(Path(own).is_relative_to(path) for own in images_own)
    ]


def files(release_id: str, image: Json, words: Iterable[str]) -> list[str]:
    """Return the mounts for serving. Ray's head and the server share the first two."""
    uid = pwd.getpwnam(paths.USER).pw_uid
    return [
        *(mount(path, writable=True) for path in (paths.CACHE / release_id, paths.RAY_TEMP)),
        *(mount(path) for path in (paths.ARTIFACTS["models"], paths.RAY_TOKEN) if path.exists()),
        *(mount(path, writable=path.stat().st_uid == uid) for path in named_paths(words, image["paths"])),
    ]


def gpu() -> list[str]:
    """Return Docker's GPU options. Devices are also named, since a daemon-reload drops those of NVIDIA's hook."""
    nodes = [path for path in sorted(Path("/dev").glob("nvidia*")) if path.is_char_device()]
    return ["--gpus=all", *(f"--device={path}" for path in nodes)] if docker.has_gpu_runtime() else []


def rank_options() -> list[str]:
    """Return Docker's options for a rank, which shares the node's processes, memory and addresses."""
    rdma = ["--device=/dev/infiniband"] if any(Path("/dev/infiniband").glob("*")) else []
    return [*(f"--{space}=host" for space in ("network", "pid", "ipc", "uts")), *gpu(), *rdma]


def _inherited_limits() -> list[str]:
    """Return the options that pass this unit's limits to the container, which Docker's daemon starts."""
    limits = {"memlock": resource.RLIMIT_MEMLOCK, "nofile": resource.RLIMIT_NOFILE}
    score = (read_text(Path("/proc/self/oom_score_adj")) or "0").strip()
    ulimits = ("--ulimit={}={}:{}".format(name, *resource.getrlimit(limit)) for name, limit in limits.items())
    return [*ulimits, f"--oom-score-adj={score}"]


def command(unit: str, folder: Path, options: Sequence[str]) -> list[str]:
    """Remove a unit's old container, and return the command for a new one. Its input must begin with `opening`."""
    image, user = image_of(folder), pwd.getpwnam(paths.USER)
    if not image:
        raise NodeError(f"The release {folder} is not installed. Run site.yml.")
    archive.ensure_loaded(image)
    docker.discard(unit)
    return [
        *("docker", "run", "--rm", "--interactive", "--pull=never", "--no-healthcheck", "--log-driver=none"),
        *(f"--name={unit_names.container(unit)}", f"--cgroup-parent={unit_names.slice_of(unit)}", "--stop-signal=TERM"),
        *(f"--user={user.pw_uid}:{user.pw_gid}", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
        *(mount(folder / name, Path("/etc", name)) for name in ("passwd", "group")),
        *_inherited_limits(),
        *options,
        *(f"--entrypoint={image['programs']['python']}", image["tag"], *first_program()),
    ]


def first_program() -> list[str]:
    """Return the arguments of the Python that a container starts with."""
    return ["-I", "-S", "-c", inspect.getsource(first)]


def forward_driver(tag: str, python: str, env: Mapping[str, str], user: str) -> dict[str, str]:
    """Return what `first.forward_driver` finds in an image, with this node's GPU."""
    options = ["--rm", "--interactive", "--pull=never", "--no-healthcheck", "--log-driver=none", "--network=none"]
    options += [f"--user={user}", "--cap-drop=ALL", "--security-opt=no-new-privileges", *gpu()]
    done = docker.ask("run", *options, f"--entrypoint={python}", tag, *first_program(), stdin=json.dumps([[], env]))
    return {"error": " ".join(complaint(done, 2).split())} if done.returncode else dict(json.loads(done.stdout))


def target_with_image_driver(target: Json, driver: Mapping[str, str]) -> Json:
    """Return the kernel check's target, with the CUDA version of the driver that the image's programs load."""
    return {**target, "driver_cuda": driver.get("cuda", target["driver_cuda"])}


def opening(image: Json, argv: Sequence[str], env: Mapping[str, str | None]) -> str:
    """Return the first line of a container's input: its command and variables. None in `env` removes one."""
    program = image["programs"].get(argv[0], argv[0])
    if not program:
        raise NodeError(f"{image['name']} has no {argv[0]}.")
    own = {"USER": paths.USER, "LOGNAME": paths.USER}
    return json.dumps([[program, *argv[1:]], {**image["env"], **own, **env}]) + "\n"


def become(unit: str, folder: Path, options: Sequence[str], given: str) -> NoReturn:
    """Replace this process with Docker's client, which passes on output, signals and the exit status."""
    argv = command(unit, folder, options)
    attempt(["systemctl", "set-property", "--runtime", unit_names.slice_of(unit), "MemorySwapMax=0"])
    with os.fdopen(os.memfd_create("input"), "w+") as stream:
        stream.write(given)
        stream.seek(0)
        os.dup2(stream.fileno(), 0)
    sys.stdout.flush()
    os.execvpe(argv[0], argv, docker.ENVIRONMENT)


def transient(unit: str, folder: Path, options: Sequence[str], given: str) -> tuple[list[str], list[str], str]:
    """Return the properties, command and input of a transient service that runs a container and then removes it."""
    request = json.dumps({"folder": str(folder), "options": list(options), "given": given})
    return [f"ExecStopPost={paths.RUNTIME} discard {unit}"], [str(paths.RUNTIME), "contain", unit], request


def contain(unit: str) -> NoReturn:
    """Run the container that standard input describes. This is the body of a `transient` service."""
    request = json.load(sys.stdin)
    become(unit, Path(request["folder"]), request["options"], request["given"])
