"""Run one of the collection's playbooks through ansible-runner."""

import contextlib
import json
import os
import re
import secrets
import shlex
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ansible_runner
import click

from . import access, configuration, inventory
from .errors import Failure, Interrupted
from .options import Target

Event = Mapping[str, Any]
_GRACE_SECONDS = 10
_CONTROL_SEQUENCES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def arguments(target: Target) -> list[str]:
    """Return the ansible-playbook arguments for a target."""
    pairs = {
        "--inventory": target.inventory,
        "--extra-vars": target.extra_vars,
        "--vault-password-file": target.vault_password_file,
        "--vault-id": target.vault_id,
    }
    flags = {"-k": target.ask_pass, "-K": target.ask_become_pass, "-J": target.ask_vault_pass}
    flags["-" + "v" * target.verbose] = bool(target.verbose)
    return [f"{name}={value}" for name, values in pairs.items() for value in values] + [f for f in flags if flags[f]]


def answers(target: Target) -> dict[str, str]:
    """Ask for the passwords that the target needs, and return them by the pattern of Ansible's prompt."""
    prompts = {
        r"^SSH password:\s*$": ("SSH password", target.ask_pass),
        r"^BECOME password.*:\s*$": ("sudo password", target.ask_become_pass),
        r"^Vault password:\s*$": ("Vault password", target.ask_vault_pass),
    }
    return {pattern: inventory.password(prompt) for pattern, (prompt, wanted) in prompts.items() if wanted}


def printable(words: object) -> str:
    """Remove colours and other control sequences, which a node's text could hold too."""
    return _CONTROL_SEQUENCES.sub("", str(words))


def text(event: Event) -> str:
    """Return what Ansible would have printed for an event."""
    return printable(event.get("stdout", ""))


def with_record(event: Event, mark: str) -> Event:
    """If the event is one of the collection's records, decode it into `record`, and make its line the event's text."""
    if event["event"] != "verbose" or not text(event).startswith(mark):
        return event
    record = {key: printable(value) for key, value in json.loads(text(event).removeprefix(mark)).items()}
    return {**event, "record": record, "stdout": record["line"].rstrip("\n")}


class _Stopper:
    """Ends a run on Ctrl-C, or once `wanted` returns False.

    ansible-runner would kill ansible-playbook outright. Its workers have sessions of their own and would live on, so
    ansible-playbook first gets SIGINT, which makes it end them.
    """

    def __init__(self, wanted: Callable[[], bool]) -> None:
        self._wanted, self._interrupted = wanted, False
        self.pid = 0
        self.asked_at: float | None = None

    def stop(self, *_: object) -> None:
        self._interrupted = True

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        numbers = [signal.SIGINT, signal.SIGTERM]
        numbers += [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)  # nohup still works
        handlers = {number: signal.signal(number, self.stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def kill_now(self) -> bool:
        if self.asked_at is None and (self._interrupted or not self._wanted()):
            self.asked_at = time.monotonic()
            with contextlib.suppress(ProcessLookupError):
                if self.pid:
                    os.kill(self.pid, signal.SIGINT)
        return self.asked_at is not None and (not self.pid or time.monotonic() - self.asked_at > _GRACE_SECONDS)


def run_playbook_while(
    playbook: str, target: Target, on_event: Callable[[Event], None], options: Sequence[str], wanted: Callable[[], bool]
) -> bool:
    """Run a playbook until it ends, `wanted` returns False or Ctrl-C is pressed. Return True if it ran to its end.

    `wanted` is polled five times a second. Each event goes to `on_event` as it happens, and nothing stays on disk.
    Raises Failure with the nodes' own messages.
    """
    errors: dict[str, None] = {}
    output: list[str] = []
    stopper, mark = _Stopper(wanted), secrets.token_hex(16)
    faults: list[Exception] = []

    def handle(event: Event) -> bool:
        event, data = with_record(event, mark), event.get("event_data", {})
        if event["event"] in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            message = str(data["res"].get("msg", data["task"] + " failed")).strip()
            fault = access.recognise(message)
            errors[f"{data['host']}: {message}" + (f"\n{fault.advice}" if fault else "")] = None
        elif event["event"] in ("verbose", "error") and text(event):
            output.append(text(event))
        elif event["event"] == "playbook_on_start":
            stopper.pid = event["pid"]
        try:
            if target.verbose and text(event):
                click.echo(text(event), err=True)
            on_event(event)
        except Exception as error:  # a closed pipe, say: Ansible has to end before we do
            faults.append(error)
            stopper.stop()
        return False

    passwords = answers(target)  # ask before the stopper handles Ctrl-C, so that it can still end a prompt
    with tempfile.TemporaryDirectory(prefix="gb10-") as scratch, stopper.listening():
        result = ansible_runner.run(
            private_data_dir=scratch,
            project_dir=str(Path.cwd()),
            playbook=f"gb10.cluster.{playbook}",
            cmdline=shlex.join([*arguments(target), *options]),
            envvars=configuration.environment(mark),
            passwords=passwords,
            settings={"suppress_output_file": True, "pexpect_timeout": 0.2},
            suppress_env_files=True,
            quiet=True,
            event_handler=handle,
            cancel_callback=stopper.kill_now,
        )
    if faults:
        raise faults[0]
    if result.rc != 0 and stopper.asked_at is None:
        raise Failure("\n".join(errors or output[-15:]) or f"ansible-playbook ended with status {result.rc}.")
    return stopper.asked_at is None


def play(playbook: str, target: Target, on_event: Callable[[Event], None], options: Sequence[str] = ()) -> None:
    """Run a playbook to its end. Ctrl-C raises Interrupted, once Ansible and its workers have exited."""
    if not run_playbook_while(playbook, target, on_event, options, lambda: True):
        raise Interrupted("Interrupted.")


def report(playbook: str, target: Target, key: str = "text", options: Sequence[str] = ()) -> dict[str, Any]:
    """Run a playbook, and return its report that has `key`. If the run then fails, the report says why."""
    found: dict[str, Any] = {}

    def collect(event: Event) -> None:
        if event["event"] in ("runner_on_ok", "runner_on_failed"):
            given = event["event_data"]["res"].get("report", {})
            found.update(given if key in given else {})

    try:
        play(playbook, target, collect, options)
    except Failure:
        if not found:
            raise
    return found
