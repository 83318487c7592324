"""Pull or load the owner's image into Docker, once, and give it our own tag."""

import platform
import pwd
from pathlib import Path

from ...base import restored
from ...base.errors import NodeError
from ...base.jobs import Job
from ...base.retries import RetriesExhausted
from ...schema import paths
from ...schema.job_specs import ImageJob
from ...schema.json_values import Json
from ...transfer import artifact, fetching
from . import archive, docker

_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}


def _settings(login: str | None) -> list[dict[str, str]]:
    """Return the environments in which to try a pull: with the owner's `docker login`, with root's, or with none."""
    homes = dict.fromkeys(Path(user.pw_dir) for name in (login, "root") for user in pwd.getpwall() if user[0] == name)
    found = [home for home in homes if (home / ".docker/config.json").is_file()]
    return [{"HOME": str(home), "DOCKER_CONFIG": str(home / ".docker")} for home in found] or [{}]


def _pull(job: Job[ImageJob], reference: str) -> None:
    job.step(f"pulling {reference}")
    failure = f"Could not pull {reference}. Check spark_image; a private image needs `docker login` on this node."
    first, slash, _ = reference.partition("/")
    registry = first if slash and ("." in first or ":" in first) else "Docker's default registry"
    errors = []
    for settings in _settings(job.spec["login"]):
        try:
            # The daemon has a proxy and certificates of its own, so only it can tell whether the registry answers.
            command, env = ["docker", "pull", "--", reference], docker.ENVIRONMENT | settings
            return fetching.stream(job, [registry], command, failure, env, answer="Pulling from")
        except RetriesExhausted:
            raise
        except NodeError as error:
            errors.append(error)
    raise errors[0]


def _from_registry(job: Job[ImageJob], name: str, tag: str, pin: Json | None) -> str | None:
    """Pull the image if needed, and return the reference by which it can be pulled again, if there is one."""
    present = docker.layers(name)
    if present is not None and (not pin or present == pin["layers"]):
        reference, owners = name, True
    else:
        reference = (pin and pin["reference"]) or name
        if not (owners := docker.inspect(reference) is not None):
            _pull(job, reference)
    digests = (docker.inspect(reference) or {}).get("RepoDigests") or []
    docker.do(f"Could not name {reference}.", "tag", "--", reference, tag)
    if not owners:
        docker.ask("rmi", "--", reference)  # leave only our tag, so that pruning removes the image
    repository = name.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return next((each for each in digests if each.partition("@")[0].rpartition("/")[2] == repository), None)


def _from_archive(job: Job[ImageJob], path: Path, tag: str) -> None:
    job.step(f"loading {path}")
    if not path.is_file():
        raise NodeError(f"spark_image is {path}, and there is no such file. Put it on the head.")
    archive.require_room(path.stat().st_size, str(path))
    with docker.piped(f"Could not load {path}.", "load", "--quiet", writing=True) as pipe:
        archive.retag(path, pipe, tag)


def _refusal(name: str, found: Json, pin: Json | None) -> str:
    wanted = _ARCHITECTURES.get(platform.machine(), platform.machine())
    if (found["Os"], found["Architecture"]) != ("linux", wanted):
        return (
            f"{name} is built for {found['Os']}/{found['Architecture']}, and this node is linux/{wanted}. "
            f"Set spark_image to one for {wanted}."
        )
    if pin and found["RootFS"].get("Layers") != pin["layers"]:
        return (
            f"{name} is no longer the image that it was at its first use, and that one is gone. To use the new one, "
            "give it another tag and set spark_image to that."
        )
    return ""


def obtain(job: Job[ImageJob]) -> Json:
    """Get the image and return its pin: the layers that its name had at first use, and our `tag` for it."""
    origin = job.spec["origin"]
    folder, tag, name = paths.ARTIFACTS["images"] / origin["id"], docker.tag(origin["id"]), origin["name"]
    pin = job.spec["pin"] or (artifact.receipt(folder) or {}).get("meta", {}).get("pin")
    pin = pin or restored.read("images").get(origin["id"])
    reference = pin and pin["reference"]
    if not pin or docker.layers(tag) != pin["layers"]:
        if name.startswith("/"):
            _from_archive(job, Path(name), tag)
        else:
            reference = _from_registry(job, name, tag, pin) or reference
    found = docker.inspect(tag)
    if not found:
        raise NodeError(f"Docker took {name} and does not list it. See `journalctl -u docker`.")
    if refusal := _refusal(name, found, pin):
        docker.ask("rmi", tag)
        raise NodeError(refusal)
    pin = {**origin, "tag": tag, "reference": reference, "layers": found["RootFS"].get("Layers")}
    artifact.unseal(folder)
    artifact.seal(folder, {}, {"pin": pin})
    return pin
