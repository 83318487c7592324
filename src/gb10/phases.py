"""Translate the engine's log lines and the playbooks' messages into the text that `gb10` shows."""

import re

RETURN, START = "Return", "Start"
_PLAYBOOK = re.compile(
    r"(?<![\w/.-])(site|upgrade|rollback|stop|start|restart|update|reboot|poweroff|remove_node|uninstall|check|doctor"
    r"|lend|reclaim)\.yml\b"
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


def engine_stage(line: str) -> str | None:
    """Return what vLLM is doing, if this line of its log shows it."""
    if line.startswith(("Compiling kernels, ", "Waiting for a rank ")):  # logged by us, not by vLLM
        return lower_first(line)
    for stage, pattern in _STAGES:
        if re.search(pattern, line, re.IGNORECASE):
            shares = re.findall(r"\b(\d+%)(?: Completed|\|)", line)
            return f"{stage}, {shares[-1]}" if shares else stage
    return lower_first(line) if line.startswith("Waiting for") else None


def playbooks_to_commands(text: str) -> str:
    """Replace each playbook that a message names with the `gb10` command that runs it."""

    def command(found: re.Match[str]) -> str:
        name = "up" if found[1] == "site" else found[1].replace("_", "-")
        return f"`gb10 {name} {found[2]}`" if found[2] else f"`gb10 {name}`"

    return _PLAYBOOK.sub(command, text)


def lower_first(text: str) -> str:
    """Lower-case the first letter, so that the text fits inside a sentence."""
    return text[:1].lower() + text[1:]


def clock(seconds: float) -> str:
    """Format a duration as M:SS."""
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"
