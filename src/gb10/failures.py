"""Summarise a failed run in a few lines: the node, the cause and the next step."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import explain

from . import access, phases
from .progress import TaskFailure

_RETRY_HINT = "Next:  Put that right, and run the same command again. `gb10 doctor` can look further."
_SEARCH_LOGS_HINT = "Next:  Look for the cause in the logs of all nodes: gb10 logs --since 15m | gb10 explain -"
_LOG_LINES = 4
_JOURNAL = re.compile(r"^( *)(`journalctl .*` ends:\n)((?:\1.*(?:\n|\Z))+)", re.MULTILINE)


def _shorten_journal(journal: re.Match[str]) -> str:
    return journal[1] + journal[2] + textwrap.indent("".join(journal[3].splitlines(True)[-_LOG_LINES:]), "  ")


def _cause_and_fix(message: str) -> tuple[str | None, str | None]:
    if fault := access.recognise(message):
        return fault.cause, fault.advice
    found = explain.conclude([explain.scan("the error", iter([message.encode(errors="replace") + b"\n"]))])
    return (found["cause"], found["fix"]) if found["status"] == "known" else (None, None)


def described(trouble: TaskFailure) -> dict[str, Any]:
    """Return a task's failure as a dict, with its cause and fix if they are known."""
    cause, fix = _cause_and_fix(trouble.message)
    return {"node": trouble.node, "task": trouble.task, "message": trouble.message, "cause": cause, "fix": fix}


def story(errors: Sequence[dict[str, Any]]) -> str:
    """Describe a run's errors and the next step. Nodes with the same error share a paragraph."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for error in errors:
        groups.setdefault(error["message"], []).append(error)
    paragraphs = []
    for message, (first, *others) in groups.items():
        lines = phases.playbooks_to_commands(_JOURNAL.sub(_shorten_journal, message)).rstrip()
        if nodes := ", ".join(error["node"] for error in (first, *others) if error["node"]):
            lines = f"{nodes}, at '{first['task']}':\n{textwrap.indent(lines, '  ')}"
        if first["cause"]:
            lines += f"\n\nCause: {first['cause']}\nNext:  {first['fix']}"
        paragraphs.append(lines)
    if not any(error["cause"] for error in errors):
        in_logs = any(_JOURNAL.search(message) for message in groups)
        paragraphs.append(_SEARCH_LOGS_HINT if in_logs else _RETRY_HINT)
    return "\n\n".join(paragraphs)
