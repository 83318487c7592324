"""Have a staged release's own vLLM check a deployment, while the old model still serves."""

import contextlib
import inspect
import json
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ..base import credentials, memory_limit, owners_env, systemd
from ..base.process import attempt, complaint, redact
from ..base.store import human, read_json, remove, write_bytes, write_json
from ..host.install import service_folder
from ..release import release_folders
from ..release.container import run
from ..schema import paths
from ..schema.deployments import Container, Rehearsal, RehearsalRequest, runtime_of
from ..schema.json_values import Json, digest
from ..schema.slots import Slot
from ..transfer import artifact
from . import launch, rehearsal_script

UNIT = "gb10-job-rehearsal"
_SECONDS = 600
_REMEMBERED = 32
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
_EXEC_FROM_STDIN = "import json, os, sys; argv, env = json.load(sys.stdin); os.execve(argv[0], argv, os.environ | env)"


def _command(properties: Sequence[str], program: Sequence[str]) -> list[str]:
    options = [f"--property={entry}" for entry in properties]
    return ["systemd-run", "--quiet", "--collect", "--wait", "--pipe", f"--unit={UNIT}", *options, *program]


def command_in_venv(
    release_id: str, arguments: Sequence[str], env: Mapping[str, str], memory: int
) -> tuple[list[str], str]:
    """Return the command that runs a staged release's Python, and its stdin, which keeps secrets from systemd."""
    staged, final = release_folders.staged(release_id), paths.RELEASES / release_id
    properties = [*_SANDBOX, *memory_limit.limits(memory)]
    if staged != final:  # bytecode is cached under the path of its source
        properties.append(f"BindReadOnlyPaths={staged}:{final}")
    command = _command(properties, [sys.executable, "-I", "-c", _EXEC_FROM_STDIN])
    return command, json.dumps([[str(final / "venv/bin/python"), *arguments], dict(env)])


def _command_in_image(
    release_id: str, arguments: Sequence[str], wanted: Rehearsal, container: Container, memory: int
) -> tuple[list[str], str]:
    """Return the command that runs the Python of a staged image, and its input."""
    folder = release_folders.staged(release_id)
    image = release_folders.require_receipt(folder)["image"]
    options = ["--network=none", f"--memory={memory}", f"--memory-swap={memory}", *run.gpu()]
    options += run.files(release_id, image, [*wanted["arguments"], *wanted["env"].values()])
    env = launch.in_image(wanted, container) | _ISOLATION | {"TMPDIR": None}
    own, program, given = run.transient(UNIT, folder, options, run.opening(image, ["python", *arguments], env))
    return _command([*_BRIEFLY, *own], program), given


def results(output: str, silence: str) -> list[Json]:
    """Return the verdicts that the script printed. If it ended early, add an unchecked one with the text `silence`."""
    marked = (line.partition(rehearsal_script.MARK)[2] for line in output.split("\n"))
    found = [json.loads(text) for text in marked if text.endswith("}")]
    if rehearsal_script.END in found:
        return found[: found.index(rehearsal_script.END)]
    return [*found, {"step": "rest" if found else "all", "verdict": "unchecked", "text": silence}]


def _list_imports(slot: Slot, release_id: str) -> None:
    """List the modules that the present release has imported, so the new one compiles them before anything stops."""
    listed, present = paths.CACHE / release_id / rehearsal_script.IMPORTS, release_folders.linked(slot, "current")
    if present in (None, release_id):
        return remove(listed)
    cache = paths.CACHE / str(present) / "python"
    sources = (f"/{path.parent.relative_to(cache)}/{path.name.partition('.')[0]}.py" for path in cache.rglob("*.pyc"))
    write_bytes(listed, json.dumps([source.replace(f"/{present}/", f"/{release_id}/") for source in sources]).encode())


def _inputs(release_id: str, wanted: Rehearsal, target: Json) -> str:
    """Return a digest of all that a verdict depends on, also of the owner's files that the arguments name."""
    receipts = [
        artifact.receipt(folder) for folder in (release_folders.staged(release_id), Path(wanted["arguments"][1]))
    ]
    named = run.named_paths([*wanted["arguments"], *wanted["env"].values()], ())
    stamps = {str(path): path.stat().st_ctime_ns for path in named if not path.is_relative_to(paths.CACHE)}
    return digest([receipts, wanted, target, stamps, inspect.getsource(rehearsal_script)])


def rehearse(slot: Slot, release_id: str, wanted: RehearsalRequest, target: Json) -> list[Json]:
    """Return a verdict for each step: accepted, refused, unknown (of variables) or unchecked. A pass is remembered."""
    owners = owners_env.filled(wanted["owners_env"], wanted["arguments"][1])  # after `serve` comes the model
    wanted = owners_env.joined(wanted, owners)
    inputs, passed = _inputs(release_id, wanted, target), (read_json(paths.REHEARSED) or {}).get("passed", [])
    if earlier := next((each["verdicts"] for each in passed if each["inputs"] == inputs), None):
        return list(earlier)
    verdicts = _run(slot, release_id, wanted, [*credentials.values(), *owners.values()])
    if all(found["verdict"] in ("accepted", "unknown") for found in verdicts):
        with contextlib.suppress(OSError):  # on a full disk, the next run just rehearses again
            write_json(
                paths.REHEARSED, {"passed": [{"inputs": inputs, "verdicts": verdicts}, *passed][:_REMEMBERED]}, 0o600
            )
    return verdicts


def _run(slot: Slot, release_id: str, wanted: Rehearsal, secrets: Sequence[str]) -> list[Json]:
    systemd.stop(UNIT)
    memory, kills = min(memory_limit.spare(), _MOST_MEMORY), memory_limit.kills()
    if memory < _LEAST_MEMORY:
        return results("", f"Only {human(memory)} of memory can be spared, and it takes {human(_LEAST_MEMORY)}.")
    service_folder(paths.CACHE / release_id)
    with contextlib.suppress(OSError):
        _list_imports(slot, release_id)
    arguments = ["-P", "-c", inspect.getsource(rehearsal_script), *wanted["arguments"]]
    if isinstance(runtime := runtime_of(wanted), Container):
        command, given = _command_in_image(release_id, arguments, wanted, runtime, memory)
    else:
        command, given = command_in_venv(release_id, arguments, launch.environment(wanted) | _ISOLATION, memory)
    done = attempt(command, timeout=_SECONDS, stdin=given)
    systemd.stop(UNIT)
    if memory_limit.kills() > kills:
        silence = f"It ran out of memory, of which it may take {human(memory)}."
    else:
        silence = f"It ended early with status {done.returncode}. {complaint(done, 5)}".strip()
    images_own = (run.image_of(release_folders.staged(release_id)) or {}).get("variables", ())
    verdicts = without_variables(results(done.stdout, silence), set(images_own) - set(wanted["env"]))
    return [found | {"text": _brief(redact(found["text"], secrets))} for found in verdicts]


def without_variables(verdicts: list[Json], names: Collection[str]) -> list[Json]:
    """Drop `names` from the unknown variables. Images set some to describe their build; the owner cannot unset them."""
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
