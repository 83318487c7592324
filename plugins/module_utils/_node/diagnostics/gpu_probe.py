"""Run the GPU probe as the engine's units run: same user, limits, environment and Python."""

import json
import time
from pathlib import Path

from ..base import credentials, owners_env, systemd
from ..base.errors import NodeError, describe
from ..base.observe_host import meminfo
from ..base.process import attempt, redact
from ..base.store import human, read_json, read_text, remove, write_bytes, write_json
from ..engine import deployment, launch
from ..release import release_folders
from ..release.container import run
from ..schema import paths
from ..schema.deployments import Container, UnitSpec, Venv, runtime_of
from ..schema.json_values import Json
from ..schema.slots import Slot

UNIT = "gb10-gpu-probe"
FOLDER = Path("/run", UNIT)
MEMORY_NEEDED = 8 * 2**30
# Seconds for each part. NCCL comes early, while the ranks are still in step.
PARTS = {"device": 90, "nccl": 150, "bf16": 60, "fp8": 60, "cutlass_fp8": 120, "triton_compile": 120, "clock": 60}
SECONDS = sum(PARTS.values()) + 60
AS_THE_ENGINE = (
    f"User={paths.USER}",
    f"Group={paths.USER}",
    f"WorkingDirectory={paths.HOME}",
    "LimitMEMLOCK=infinity",
    "LimitNOFILE=1048576",
    "NoNewPrivileges=yes",
    "ProtectSystem=full",
    "ProtectHome=read-only",
    "ProtectControlGroups=yes",
    "ProtectKernelLogs=yes",
    "ProtectKernelModules=yes",
    "ProtectKernelTunables=yes",
    "CapabilityBoundingSet=",
    "LockPersonality=yes",
    "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK AF_IB",
    "RestrictNamespaces=yes",
    "RestrictRealtime=yes",
    "SystemCallArchitectures=native",
    "SystemCallFilter=~@clock @cpu-emulation @module @mount @obsolete @raw-io @reboot @swap",
    "SystemCallErrorNumber=EPERM",
)
# If memory runs out, the probe is killed before a model. systemd removes the private /tmp however the probe ends.
_PROBE_PROPERTIES = (
    "OOMScoreAdjust=1000",
    "OOMPolicy=continue",
    "PrivateTmp=yes",
    f"RuntimeMaxSec={SECONDS}",
    "TimeoutStopSec=5",
)


def _in_venv(venv: Venv, given: Json) -> tuple[list[str], list[str], str]:
    return list(AS_THE_ENGINE), [str(venv.python), "-B", f"{FOLDER}/probe.py"], json.dumps(given)


def _in_image(spec: UnitSpec, container: Container, given: Json) -> tuple[list[str], list[str], str]:
    folder, script = paths.RELEASES / spec["release"], FOLDER / "probe.py"
    image = release_folders.require_receipt(folder)["image"]
    options = [*run.rank_options(), *run.files(spec["release"], image, spec["env"].values()), run.mount(script)]
    env = dict.fromkeys(container.unset)
    if "LD_LIBRARY_PATH" in given["env"]:  # the container extends this variable, which the script must not undo
        env["LD_LIBRARY_PATH"] = given["env"].pop("LD_LIBRARY_PATH")
    opening = run.opening(image, ["python", "-B", str(script)], env)
    properties, command, text = run.transient(UNIT, folder, options, opening + json.dumps(given))
    return [*properties, *(entry for entry in AS_THE_ENGINE if entry.startswith("Limit"))], command, text


def _spawn(slot: Slot, request: Json, script: str) -> None:
    units = (deployment.read(slot) or deployment.EMPTY.document)["units"]
    if not units:
        raise NodeError(f"{slot.own(paths.DEPLOYMENT)} has no units.")
    if request["serving"] and (available := meminfo()["MemAvailable"]) < MEMORY_NEEDED:
        raise NodeError(f"A model is serving, and the available memory has just dropped to {human(available)}.")
    spec = owners_env.joined(units.get("vllm-serve") or next(iter(units.values())), credentials.env(slot))
    given = {"request": request, "env": launch.environment(spec), "parts": PARTS}
    write_bytes(FOLDER / "probe.py", script.encode())
    write_bytes(FOLDER / "output", b"", 0o600)
    attempt(["nvidia-modprobe", "-u", "-c=0"])  # without privileges, CUDA could not load its memory module itself
    streams = (f"StandardInput=file:{FOLDER}/input", f"StandardOutput=append:{FOLDER}/output")
    runtime = runtime_of(spec)
    properties, command, text = (
        _in_venv(runtime, given) if isinstance(runtime, Venv) else _in_image(spec, runtime, given)
    )
    try:
        write_bytes(FOLDER / "input", text.encode(), 0o600)
        systemd.spawn(UNIT, command, [*properties, *_PROBE_PROPERTIES, *streams])
    finally:
        remove(FOLDER / "input")  # it holds secrets, and the unit has it open by now


def _clean() -> None:
    systemd.stop(UNIT)
    remove(FOLDER)


def start(slot: Slot, request: Json, script: str) -> None:
    """Start the probe without waiting, so that all ranks can start first. `collect` reports a failed start."""
    _clean()
    FOLDER.mkdir()
    FOLDER.chmod(0o755)
    try:
        _spawn(slot, request, script)
    except (NodeError, OSError) as error:
        write_json(FOLDER / "refused.json", {"error": describe(error)}, 0o600)


def parse(output: str, secrets: list[str]) -> Json:
    """Return the parts that reported, and as `error` whatever else the unit printed."""
    parts, other = {}, []
    for line in output.splitlines():
        try:
            found = dict(json.loads(line))
            parts[found.pop("part")] = found
        except (ValueError, TypeError, KeyError):
            other.append(line)
    for part in parts.values():
        if "detail" in part:
            part["detail"] = redact(part["detail"], secrets)[:1500]
    return {"parts": parts, "error": redact("\n".join(other[-8:]), secrets)[:1500]}


def collect() -> Json:
    """Wait for the probe to end, return its results, and remove its unit and files."""
    try:
        deadline = time.monotonic() + SECONDS + 15
        while systemd.is_alive(UNIT) and time.monotonic() < deadline:
            time.sleep(0.1)
        result = parse(read_text(FOLDER / "output") or "", credentials.values())
        if refused := read_json(FOLDER / "refused.json"):
            result["error"] = refused["error"]
        return result
    finally:
        _clean()
