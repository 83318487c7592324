"""Let a staged release's own vLLM judge a deployment, beside the model that still serves."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Collection, Mapping, Sequence

from . import credentials, headroom, launch, paths, rehearsal_script, release, systemd
from .image import run
from .install import service_folder
from .process import attempt, complaint, redact
from .store import Json, human

UNIT = "gb10-job-rehearsal"
_SECONDS = 600
_LEAST_MEMORY, _MOST_MEMORY = 2 * 2**30, 6 * 2**30
_BRIEFLY = ("Nice=10", "OOMScoreAdjust=1000", f"RuntimeMaxSec={_SECONDS}", "TimeoutStopSec=5")
_SANDBOX = (
    *(f"User={paths.USER}", f"Group={paths.USER}", f"WorkingDirectory={paths.HOME}"),
    *("NoNewPrivileges=yes", "ProtectSystem=full", "ProtectHome=read-only", "PrivateNetwork=yes"),
    # CUDA cannot start without this device. NVML, through which vLLM recognizes the GPU, does not need it.
    "InaccessiblePaths=-/dev/nvidia-uvm",
    *_BRIEFLY,
)
_ISOLATION = {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
_BECOME = "import json, os, sys; argv, env = json.load(sys.stdin); os.execve(argv[0], argv, os.environ | env)"


def _command(properties: Sequence[str], program: Sequence[str]) -> list[str]:
    options = [f"--property={entry}" for entry in properties]
    return ["systemd-run", "--quiet", "--collect", "--wait", "--pipe", f"--unit={UNIT}", *options, *program]


def as_the_service(
    release_id: str, arguments: Sequence[str], env: Mapping[str, str], memory: int
) -> tuple[list[str], str]:
    """The command that runs a staged release's Python, and its input, which keeps secrets and quoting from systemd."""
    staged, final = release.staged(release_id), paths.RELEASES / release_id
    properties = [*_SANDBOX, *headroom.limits(memory)]
    if staged != final:  # bytecode is cached under the path of its source
        properties.append(f"BindReadOnlyPaths={staged}:{final}")
    command = _command(properties, [sys.executable, "-I", "-c", _BECOME])
    return command, json.dumps([[str(final / "venv/bin/python"), *arguments], dict(env)])


def in_the_image(release_id: str, arguments: Sequence[str], wanted: Json, memory: int) -> tuple[list[str], str]:
    """The same for a release that is an image."""
    folder = release.staged(release_id)
    image = release.require_receipt(folder)["image"]
    options = ["--network=none", f"--memory={memory}", f"--memory-swap={memory}", *run.gpu()]
    options += run.files(release_id, image, [*wanted["arguments"], *wanted["env"].values()])
    env = launch.in_image(wanted) | _ISOLATION | {"TMPDIR": None}
    own, program, given = run.transient(UNIT, folder, options, run.opening(image, ["python", *arguments], env))
    return _command([*_BRIEFLY, *own], program), given


def results(output: str, silence: str) -> list[Json]:
    """What the script reported. If it did not reach its end, `silence` says why."""
    marked = (line.partition(rehearsal_script.MARK)[2] for line in output.split("\n"))
    found = [json.loads(text) for text in marked if text.endswith("}")]
    if rehearsal_script.END in found:
        return found[: found.index(rehearsal_script.END)]
    return [*found, {"step": "rest" if found else "all", "verdict": "unchecked", "text": silence}]


def rehearse(release_id: str, wanted: Json) -> list[Json]:
    """A verdict for each step: accepted, refused, unknown (of variables) or unchecked."""
    systemd.stop(UNIT)
    memory, kills = min(headroom.spare(), _MOST_MEMORY), headroom.kills()
    if memory < _LEAST_MEMORY:
        return results("", f"Only {human(memory)} of memory can be spared, and it takes {human(_LEAST_MEMORY)}.")
    service_folder(paths.CACHE / release_id)
    arguments = ["-P", "-c", inspect.getsource(rehearsal_script), *wanted["arguments"]]
    if "container" in wanted:
        command, given = in_the_image(release_id, arguments, wanted, memory)
    else:
        command, given = as_the_service(release_id, arguments, launch.environment(wanted) | _ISOLATION, memory)
    done = attempt(command, timeout=_SECONDS, stdin=given)
    systemd.stop(UNIT)
    if headroom.kills() > kills:
        silence = f"It ran out of memory, of which it may take {human(memory)}."
    else:
        silence = f"It ended early with status {done.returncode}. {complaint(done, 5)}".strip()
    secrets, images_own = credentials.values(), (run.image_of(release.staged(release_id)) or {}).get("variables", ())
    verdicts = without_variables(results(done.stdout, silence), set(images_own) - set(wanted["env"]))
    return [found | {"text": _brief(redact(found["text"], secrets))} for found in verdicts]


def without_variables(verdicts: list[Json], names: Collection[str]) -> list[Json]:
    """Images note their build in variables that vLLM does not know, and those are not the owner's to remove."""
    kept = []
    for found in verdicts:
        unknown = ", ".join(name for name in found["text"].split(", ") if name not in names)
        if found["verdict"] != "unknown":
            kept.append(found)
        elif unknown:
            kept.append(found | {"text": unknown})
    return kept


def _brief(text: str) -> str:
    return text if len(text) <= 700 else f"{text[:700]} ..."
