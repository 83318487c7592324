"""Use the node's Docker through the `docker` command. We neither install nor configure Docker."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ...base.errors import NodeError
from ...base.process import SYSTEM_PATH, attempt, complaint
from ...base.store import read_text
from ...schema.json_values import Json
from ...schema.unit_names import container, slice_of

# No registry can have this name, so every image under it is ours.
REPOSITORY = "gb10.invalid/vllm"
# Root's own settings may name another daemon, or put proxies and their passwords into each container.
ENVIRONMENT = {"PATH": SYSTEM_PATH, "DOCKER_HOST": "unix:///run/docker.sock", "DOCKER_CONFIG": "/etc/gb10/no-docker"}


def ask(*arguments: str, timeout: float | None = 120, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Run a `docker` command and return its result, whether or not it succeeds."""
    return attempt(["docker", *arguments], ENVIRONMENT, timeout, stdin)


def failure(what: str, said: str) -> NodeError:
    full = " The disk is full." if "no space left on device" in said.lower() else ""
    return NodeError(f"{what}{full} Docker says:\n{said}")


def do(what: str, *arguments: str, timeout: float | None = 120) -> str:
    """Run a `docker` command and return its output. If it fails, raise an error that begins with `what`."""
    done = ask(*arguments, timeout=timeout)
    if done.returncode:
        raise failure(what, complaint(done))
    return done.stdout


@contextlib.contextmanager
def piped(what: str, *arguments: str, writing: bool) -> Iterator[IO[bytes]]:
    """Yield a `docker` command's input or output as a stream. If the command fails, raise its error output."""
    with tempfile.TemporaryFile() as said:
        child = subprocess.Popen(
            ["docker", *arguments],
            env=ENVIRONMENT,
            stdin=subprocess.PIPE if writing else subprocess.DEVNULL,
            stdout=said if writing else subprocess.PIPE,
            stderr=said,
        )
        pipe, ours = child.stdin or child.stdout, False
        assert pipe is not None
        try:
            yield pipe
        except BrokenPipeError:
            pass
        except BaseException:
            ours = writing or child.poll() is None
            child.kill()
            raise
        finally:
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
            if child.wait() and not ours:
                said.seek(0)
                raise failure(what, said.read().decode(errors="replace").strip()[-2000:])


def has_gpu_runtime() -> bool:
    """Tell whether `--gpus` works: Docker looks for the same programs."""
    return any(shutil.which(name, path=SYSTEM_PATH) for name in ("nvidia-container-runtime-hook", "nvidia-cdi-hook"))


def obstacle() -> str:
    """Return why this node cannot run a container, with what to do; empty if it can."""
    done = ask("version", "--format={{.Server.Version}}", timeout=60)
    if done.returncode == 127:
        return "Docker is not installed. DGX OS ships it; install it again, or set spark_runtime: venv."
    if done.returncode:
        said = " ".join(complaint(done, 2).split())
        return f'Docker\'s daemon does not answer: "{said}" Start it with `systemctl enable --now docker`.'
    if Path("/dev/nvidiactl").exists() and not has_gpu_runtime():
        return "Docker cannot hand the GPU to a container. Install nvidia-container-toolkit and restart Docker."
    return ""


def root() -> Path:
    """Return the folder where images are stored. With containerd's store that is not Docker's own."""
    info = json.loads(do("Docker could not describe itself.", "info", "--format={{json .}}"))
    return Path("/var/lib/containerd" if "io.containerd" in str(info.get("DriverStatus")) else info["DockerRootDir"])


def inspect(reference: str) -> Json | None:
    done = ask("image", "inspect", "--", reference)
    return None if done.returncode else dict(json.loads(done.stdout)[0])


def layers(reference: str) -> list[str] | None:
    """Return the hashes of an image's unpacked layers. Unlike its id, they are the same in both of Docker's stores."""
    found = inspect(reference)
    return list(found["RootFS"].get("Layers", [])) if found else None


def tag(name: str) -> str:
    return f"{REPOSITORY}:{name}"


def processes(unit: str) -> list[int]:
    groups = {int(path.parent.name): read_text(path) or "" for path in Path("/proc").glob("[0-9]*/cgroup")}
    return [pid for pid, text in groups.items() if f"/{slice_of(unit)}/" in text]


def discard(unit: str) -> None:
    """Remove a unit's container. Its processes are killed first, since the daemon may be down."""
    for pid in processes(unit):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    name = container(unit)
    if "already in progress" in ask("rm", "--force", "--volumes", name, timeout=20).stderr:
        ask("wait", name, timeout=5)
