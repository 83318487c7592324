"""A run's tasks and the engine's log, in an owner's words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

RETURN, START = "Return", "Start"
# A task belongs to a phase by its name, else by its file, else by its role. Any other goes on with the present phase.
TASKS = {
    "Compare what runs with what is wanted": "Compare",
    "Examine the release's kernels and packages, and rehearse its start": "Gate",
    "Start the ranks": START,
    "Wait for a right answer at the right speed": START,
    "Give the replica requests": START,
}
PLACES = {
    "preflight": "Check",
    "node_base/tasks/lock.yml": "Prepare",
    "node_base/tasks/main.yml": "Prepare",
    "firewall/tasks/apply.yml": "Prepare",
    "qsfp_network": "Fabric",
    **dict.fromkeys(("nccl", "vllm_env", "model", "node_base/tasks/await_staging.yml"), "Stage"),
    **dict.fromkeys(("node_base/tasks/credentials.yml", "node_base/tasks/unit.yml"), "Services"),
    **dict.fromkeys(("gateway", "safeguards", "watchdog"), "Services"),
    "node_base/tasks/batch.yml": "Switch",
    "node_base/tasks/undo.yml": RETURN,
    "teardown/tasks/halt.yml": "Stop",
    "teardown/tasks/clean.yml": "Clean",
}
_PLAYBOOK = re.compile(
    r"(?<![\w/.-])(site|upgrade|rollback|stop|remove_node|uninstall|check|doctor)\.yml\b"
    r"(?: -e spark_remove=([\w.-]*\w)|(?![`/]| -))"
)
_STAGES = (
    ("opening the API", r"Starting vLLM (API )?server|Application startup|Route: |init engine .* took"),
    ("capturing graphs", r"Capturing .*graph|Graph capturing"),
    ("tuning kernels", r"Autotun|warm(ing)? ?up"),
    ("compiling", r"torch\.compile|Dynamo|Compiling|compiled graph|\bnvcc\b|\bJIT\b"),
    ("sizing the cache", r"KV cache|Maximum concurrency|Encoder cache"),
    (
        "loading weights",
        r"to load model|Loading .*(weights|shards|model)|Model loading|is using nccl|attention backend",
    ),
    ("connecting the ranks", r"placement group|world_size=|Ray cluster|NCCL INFO"),
)


def phase(task: Mapping[str, Any]) -> str | None:
    place = re.search(r"/roles/((\w+)/tasks/\w+\.yml):\d+$", task.get("task_path", ""))
    return TASKS.get(task.get("task", "")) or (place and (PLACES.get(place[1]) or PLACES.get(place[2])))


def engine_stage(line: str) -> str | None:
    """What vLLM is doing, if this line of its log tells."""
    for stage, pattern in _STAGES:
        if re.search(pattern, line, re.IGNORECASE):
            shares = re.findall(r"\b(\d+%)(?: Completed|\|)", line)
            return f"{stage}, {shares[-1]}" if shares else stage
    return sentence_part(line) if line.startswith("Waiting for") else None


def with_commands(text: str) -> str:
    """The playbooks' messages name playbooks, and our reader knows commands."""

    def command(found: re.Match[str]) -> str:
        name = "up" if found[1] == "site" else found[1].replace("_", "-")
        return f"`gb10 {name} {found[2]}`" if found[2] else f"`gb10 {name}`"

    return _PLAYBOOK.sub(command, text)


def sentence_part(text: str) -> str:
    return text[:1].lower() + text[1:]


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"
