"""Make a release's image from the owner's: run the recipe's scripts in it, patch it, and find out how to start it."""

import base64
import contextlib
import io
import json
import posixpath
import subprocess
import tarfile
import time
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from ...base import memory_limit
from ...base.errors import NodeError
from ...base.jobs import Job
from ...base.process import complaint, stream
from ...schema import paths, unit_names
from ...schema.job_specs import ImageJob
from ...schema.json_values import Json
from . import docker, questions, run

UNIT = "gb10-job-image"
_NAME = unit_names.container(UNIT)
_SCRIPTS = "opt/gb10-scripts"
_PROGRAM = "tmp/gb10-node"
_OPTIONS = ("--rm", "--pull=never", f"--name={_NAME}", "--user=0:0", "--no-healthcheck", "--log-driver=none")
_STAGING_OPTIONS = (
    f"--cgroup-parent={memory_limit.SLICE}",
    "--oom-score-adj=1000",
    "--env=NVIDIA_VISIBLE_DEVICES=void",
)
_MARK = "gb10-environment"
# Variables that a shell sets by itself, or that NVIDIA's entry point sets when it finds no GPU.
_IGNORED_VARIABLES = (
    "_",
    "HOME",
    "HOSTNAME",
    "OLDPWD",
    "PWD",
    "SHLVL",
    "TERM",
    "NVIDIA_CPU_ONLY",
    "NVIDIA_VISIBLE_DEVICES",
)
_FIND_PYTHON = r"""
finds='import importlib.util, sys; assert importlib.util.find_spec("vllm")
print(sys.executable, *sys.version_info[:2])'
try() {
    for python in "$(sed -n '1s/^#! *\([^ ]*python[^ ]*\).*/\1/p' "$1")" "${1%/*}/python3" python3 python; do
        (cd / && "$python" -B -c "$finds") && exit
    done
}
try "$(command -v "$0" || command -v vllm)"
for program in $(find / -xdev -maxdepth 7 -path '*/bin/vllm'); do try "$program"; done
"""


def files_as_tar(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(data), 0o755, int(time.time())
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def script_files(number: int, script: Json) -> tuple[str, dict[str, bytes]]:
    """Return a script's folder in the image, and its files."""
    folder, files = f"{_SCRIPTS}/{number}", {".gb10-command": script["command"].encode()}
    for name, content in script["files"].items():
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise NodeError(f"The recipe's {script['name']} has a file outside its folder: {name}.")
        files[name] = base64.b64decode(content)
    return f"/{folder}", {f"{folder}/{name}": data for name, data in files.items()}


def _copy_into_container(files: Mapping[str, bytes]) -> None:
    with docker.piped("Could not copy files into the image.", "cp", "-", f"{_NAME}:/", writing=True) as pipe:
        pipe.write(files_as_tar(files))


def added_variables(output: str, declared: list[str]) -> dict[str, str]:
    """Return the variables that an entry point has set, given the output of `env -0`."""
    entries = output.partition(_MARK)[2].split("\0")[:-1]
    pairs = (entry.partition("=") for entry in entries if entry not in declared)
    return {
        name: value
        for name, _, value in pairs
        if name not in _IGNORED_VARIABLES and not name.startswith("_CUDA_COMPAT")
    }


def _entry_environment(tag: str, config: Json) -> dict[str, str]:
    """Return the variables that the image's entry point would set. We never start through it."""
    entry = config.get("Entrypoint") or []
    if not entry or any(posixpath.basename(word).partition(".")[0] == "vllm" for word in entry):
        return {}
    options = [*_OPTIONS, *_STAGING_OPTIONS, "--network=none"]
    done = docker.ask("run", *options, tag, "/bin/sh", "-c", f"printf {_MARK} && env -0", timeout=60)
    docker.discard(UNIT)
    return added_variables(done.stdout, config.get("Env") or [])


@contextlib.contextmanager
def _container(name: str, tag: str) -> Iterator[None]:
    """Run a container for the block. It waits on a pipe from this process, so it ends if the job is killed."""
    command = ["docker", "run", *_OPTIONS, *_STAGING_OPTIONS, "--interactive", "--entrypoint=/bin/sh", tag]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*command, "-c", "echo; read line"], env=docker.ENVIRONMENT, stdin=pipe, stdout=pipe, stderr=pipe
    ) as child:
        assert child.stdout is not None
        if not child.stdout.readline():
            said = child.communicate()[1].decode(errors="replace").strip()
            raise docker.failure(f"Could not start /bin/sh in {name}.", said)
        yield


def _python(name: str, execute: list[str], config: Json) -> str:
    entry = next((word for word in config.get("Entrypoint") or [] if posixpath.basename(word) == "vllm"), "vllm")
    found = docker.ask(*execute, _NAME, "/bin/sh", "-c", _FIND_PYTHON, entry, timeout=600).stdout.split()[-3:]
    if len(found) < 3 or not found[0].startswith("/"):
        raise NodeError(f"{name} has no vLLM: none of its Pythons finds that package. Set spark_image to one that has.")
    if (int(found[1]), int(found[2])) < (3, 11):
        raise NodeError(f"{name} has Python {found[1]}.{found[2]}, and 3.11 or newer is needed. Choose a newer image.")
    return found[0]


def derive(job: Job[ImageJob], source: str, target: str) -> Json:
    """Build the image `target` from `source`, and return what `in_container.finish` found."""
    spec, name = job.spec, job.spec["origin"]["name"]
    config = (docker.inspect(source) or {}).get("Config") or {}
    workdir = config.get("WorkingDir") or "/"
    docker.discard(UNIT)
    job.step(f"looking into {name}")
    env = _entry_environment(source, config)
    execute = ["exec", *(f"--env={key}={value}" for key, value in env.items())]
    with _container(name, source):
        for number, script in enumerate(spec["scripts"], 1):
            job.step(f"running {script['name']}")
            folder, files = script_files(number, script)
            _copy_into_container(files)
            place = [f"--workdir={folder}", f"--env=WORKSPACE_DIR={workdir}"]
            failure = f"The recipe's {script['name']} failed in {name}."
            stream(["docker", *execute, *place, _NAME, "bash", ".gb10-command"], failure, job.log, docker.ENVIRONMENT)
        python = _python(name, execute, config)
        job.step(f"finishing {name}")
        _copy_into_container({_PROGRAM: paths.RUNTIME.read_bytes()})
        command = questions.command(python, f"/{_PROGRAM}", "finish")
        target_seen = run.target_with_image_driver(
            spec["amend"]["target"], run.forward_driver(source, python, env, "0:0")
        )
        request = json.dumps(spec["amend"] | {"target": target_seen})
        done = docker.ask(*execute, "--interactive", _NAME, *command, timeout=None, stdin=request)
        if not (found := questions.answer(done.stdout)):
            raise NodeError(f"The Python of {name} could not describe it:\n{complaint(done)}")
        if not found["programs"]["vllm"]:
            raise NodeError(f"{name} has vLLM's package and no `vllm` command. Set spark_image to one that has both.")
        docker.ask("exec", _NAME, "rm", f"/{_PROGRAM}")
        declared = dict(entry.partition("=")[::2] for entry in config.get("Env") or [])
        visible = f"--change=ENV NVIDIA_VISIBLE_DEVICES={declared.get('NVIDIA_VISIBLE_DEVICES') or 'all'}"
        docker.do(f"Could not commit the changes to {name}.", "commit", visible, _NAME, target, timeout=None)
    programs = posixpath.dirname(python)  # vLLM runs helpers such as ninja, which lie beside it
    if programs not in (path := (declared | env).get("PATH", "")).split(":"):
        env["PATH"] = f"{programs}:{path}"
    return found | {"env": env | found["env"], "variables": sorted(declared | env)}
