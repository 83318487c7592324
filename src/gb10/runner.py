"""Run one of the collection's playbooks through ansible-runner."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import sysconfig
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ansible_runner

from . import inventory
from .errors import Failure
from .options import Target

Event = Mapping[str, Any]
_GRACE_SECONDS = 5


def _arguments(target: Target) -> list[str]:
    pairs = {
        "--inventory": target.inventory,
        "--extra-vars": target.extra_vars,
        "--vault-password-file": target.vault_password_file,
        "--vault-id": target.vault_id,
    }
    flags = {"-k": target.ask_pass, "-K": target.ask_become_pass, "-J": target.ask_vault_pass}
    return [f"{name}={value}" for name, values in pairs.items() for value in values] + [f for f in flags if flags[f]]


def _answers(target: Target) -> dict[str, str]:
    prompts = {
        r"^SSH password:\s*$": ("SSH password", target.ask_pass),
        r"^BECOME password.*:\s*$": ("sudo password", target.ask_become_pass),
        r"^Vault password:\s*$": ("Vault password", target.ask_vault_pass),
    }
    return {pattern: inventory.password(prompt) for pattern, (prompt, wanted) in prompts.items() if wanted}


def play(
    playbook: str,
    target: Target,
    on_event: Callable[[Event], None],
    options: Sequence[str] = (),
    cancelled: Callable[[], bool] | None = None,
) -> None:
    """Hand over each event as it happens; nothing is kept on disk. Raises Failure with the nodes' own messages."""
    errors: dict[str, None] = {}
    output: list[str] = []

    def handle(event: Event) -> bool:
        data = event.get("event_data", {})
        if event["event"] in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            errors[f"{data['host']}: {data['res'].get('msg', data['task'] + ' failed')}"] = None
        elif event["event"] in ("verbose", "error"):
            output.append(event.get("stdout", ""))
        on_event(event)
        return False

    with tempfile.TemporaryDirectory(prefix="gb10-") as scratch:
        result = ansible_runner.run(
            private_data_dir=scratch,
            project_dir=str(Path.cwd()),
            playbook=f"gb10.cluster.{playbook}",
            cmdline=shlex.join([*_arguments(target), *options]),
            # The ansible-playbook beside this command is the one that has our collection and netaddr.
            envvars={"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", os.defpath)},
            passwords=_answers(target),
            settings={"suppress_output_file": True, "pexpect_timeout": 0.2},
            suppress_env_files=True,
            quiet=True,
            event_handler=handle,
            cancel_callback=cancelled,
        )
    if result.rc:
        raise Failure("\n".join(errors or output[-15:]) or f"ansible-playbook ended with status {result.rc}.")


def play_while(
    playbook: str, target: Target, on_event: Callable[[Event], None], options: Sequence[str], wanted: Callable[[], bool]
) -> bool:
    """Play until `wanted`, which is asked five times a second, says no, or until Ctrl-C. True if it ran to its end.

    ansible-runner would kill ansible-playbook outright. Its workers have sessions of their own and would live on, so
    it is first asked to end them.
    """
    interrupts: list[int] = []
    pid, asked_at = 0, None

    def note(event: Event) -> None:
        nonlocal pid
        pid = event["pid"] if event["event"] == "playbook_on_start" else pid
        on_event(event)

    def cancelled() -> bool:
        nonlocal asked_at
        if asked_at is None and (interrupts or not wanted()):
            asked_at = time.monotonic()
            with contextlib.suppress(ProcessLookupError):
                if pid:
                    os.kill(pid, signal.SIGINT)
        return asked_at is not None and (not pid or time.monotonic() - asked_at > _GRACE_SECONDS)

    _answers(target)  # while Ctrl-C still ends a prompt
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, lambda number, _: interrupts.append(number)) for number in numbers}
    try:
        play(playbook, target, note, options, cancelled)
    except Failure:
        if asked_at is None:
            raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return asked_at is None
