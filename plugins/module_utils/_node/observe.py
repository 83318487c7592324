"""One pass over a node. It changes nothing."""

from __future__ import annotations

from pathlib import Path

from . import artifact, deployment, model_source, observe_host, observe_network, paths, release
from .errors import NodeError
from .facts import Facts, Sources, State
from .image import look
from .store import Json, file_sha256, read_json


def _sources(request: Json, downloads: Json, is_head: bool) -> Sources:
    found = Sources(model=None, model_error="", nccl_archive_sha256=None)
    if request["model"]:
        try:
            found["model"] = model_source.describe(request["model"], downloads, is_head)
        except (NodeError, OSError) as error:
            found["model_error"] = str(error)
    if is_head and request["nccl_archive"] and Path(request["nccl_archive"]).is_file():
        found["nccl_archive_sha256"] = file_sha256(Path(request["nccl_archive"]))
    return found


def observe(request: Json, downloads: Json, is_head: bool) -> Facts:
    image = request.get("image")
    facts = Facts(
        host=observe_host.observe(request["cuda_home"]),
        network=observe_network.observe(),
        state=State(
            artifacts={kind: artifact.survey(folder) for kind, folder in paths.ARTIFACTS.items()},
            releases=look.survey() if image else release.survey(request["vllm_version"]),
            deployment=read_json(paths.DEPLOYMENT),
            running=deployment.running(),
            foreign_units=deployment.foreign_units(),
        ),
        sources=_sources(request, downloads, is_head),
        heard={},
    )
    if image:
        facts["docker"] = look.observe(image, is_head)
    return facts
