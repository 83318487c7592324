"""Derive the id of a container release from its inputs, and check that its image can be used."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ....module_utils._node.base.lockfile import numbers
from ....module_utils._node.release.container.inspect import PREFIX
from ....module_utils._node.release.container.stage import lacks_ray
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.json_values import Json, digest
from ..config.findings import Finding
from ..config.settings import ModelSettings

_RAY_WITH_TOKENS = (2, 52)


@dataclass(frozen=True)
class Image:
    id: str
    folder: str  # holds the image's layers
    origin: Json
    pin: Json | None  # what the image's name resolved to when it was first used
    amend: Json
    made: Json | None  # the image's metadata, once a node has built it


def wanted(settings: ModelSettings) -> bool:
    return settings.runtime == "container"


def name(settings: ModelSettings, facts: Mapping[str, Facts], amend: Json) -> Image:
    head, given = facts[settings.head.name], settings.image or ""
    archive = head.get("docker", {}).get("archive")
    origin_id = f"pin-{digest([archive['sha256'] if archive else given, head['host']['arch']])}"
    folders = [each for node in facts.values() for each in node["state"]["artifacts"]["images"].items()]
    known = [(folder, found["meta"]) for folder, found in folders if found["meta"]]
    release_id = PREFIX + digest(
        [origin_id, settings.scripts, [diff["text"] for diff in settings.diffs], settings.fp8_fallback]
    )
    # Once a GPU probe has called for the FP8 fallback, the release is made again, in a folder of its own.
    folder = f"{release_id}-fp8"
    probed = any(release_id in node.get("docker", {}).get("failed_probes", ()) for node in facts.values())
    plain = dict(known).get(release_id)
    undecided = settings.fp8_fallback == "auto" and not (plain and plain["amended"]["fp8_fallback"])
    if folder not in dict(known) and not (probed and undecided):
        folder = release_id
    return Image(
        id=release_id,
        folder=folder,
        origin={"id": origin_id, "name": given, "archive": archive},
        pin=next((meta["pin"] for _, meta in known if meta["pin"]["id"] == origin_id), None),
        amend={**amend, "probe_failed": folder != release_id},
        made=next((meta for each, meta in known if each == folder), None),
    )


def version(image: Image) -> str:
    """Return what follows "vLLM" in a report. Until the image is staged, only its name is known."""
    return str((image.made or {}).get("packages", {}).get("vllm") or f"from {image.origin['name']}")


def findings(settings: ModelSettings, facts: Mapping[str, Facts], image: Image, uses_ray: bool) -> Iterator[Finding]:
    if not settings.image:
        yield Finding("release", "fail", "spark_runtime is container, and no image is named.", "Set spark_image.")
    for node, found in facts.items():
        if (obstacle := found.get("docker", {}).get("obstacle")) and node in settings.workers:
            yield Finding("docker", "fail", obstacle, node=node)
    if image.origin["name"].startswith("/") and not image.origin["archive"]:
        message = f"spark_image is {settings.image}, and there is no such file."
        yield Finding("release", "fail", message, "Put it on the head.", settings.head.name)
    if not image.made or not uses_ray:
        return
    ray = image.made["packages"].get("ray", "")
    if refusal := lacks_ray(image.made):
        yield Finding("release", "fail", refusal)
    elif ray and numbers(ray) < _RAY_WITH_TOKENS:
        message = f"{settings.image} has Ray {ray}, which asks for no token, so only the firewall protects it."
        yield Finding("release", "warn", message, "Choose an image with Ray 2.52 or newer, or spark_executor: native.")
