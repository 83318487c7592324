"""Run other programs, and redact secrets from their output."""

import collections
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from .errors import NodeError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
Command = Sequence[str | Path]


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    return {**os.environ, "PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8", **(extra or {})}


def attempt(
    command: Command, env: Mapping[str, str] | None = None, timeout: float | None = 120, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Run a command to its end. A missing program gives status 127 and a time-out 124, as in a shell."""
    argv = [str(part) for part in command]
    try:
        return subprocess.run(
            argv, env=_environment(env), input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except (FileNotFoundError, PermissionError):
        return subprocess.CompletedProcess(argv, 127, "", f"{argv[0]} is not installed")
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, 124, "", f"{argv[0]} did not end within {timeout:.0f} s")


def complaint(done: subprocess.CompletedProcess[str], lines: int = 20) -> str:
    """Return the last lines of a command's stderr, or of its stdout if stderr is empty."""
    return "\n".join((done.stderr.strip() or done.stdout.strip()).splitlines()[-lines:])


def run(command: Command, env: Mapping[str, str] | None = None, timeout: float | None = 120, stdin: str = "") -> str:
    """Run a command that has to succeed, and return its output."""
    done = attempt(command, env, timeout, stdin)
    if done.returncode:
        raise NodeError(f"{Path(command[0]).name} failed with status {done.returncode}:\n{complaint(done)}")
    return done.stdout


def stream(
    command: Command,
    failure: str,
    on_line: Callable[[str], None],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> None:
    """Run a long command, passing each line to `on_line`. If it fails, raise `failure` with the end of the output."""
    tail: collections.deque[str] = collections.deque(maxlen=25)
    with subprocess.Popen(
        [str(part) for part in command],
        env=_environment(env),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as child:
        for line in child.stdout or ():
            tail.append(line.rstrip()[:400])
            on_line(line.rstrip())
    if child.returncode:
        full = " The disk is full." if any("No space left on device" in line for line in tail) else ""
        raise NodeError(f"{failure}{full} The log ends:\n" + "\n".join(tail))


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Blank out known secrets and the credentials in any URL."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}  # logs are redacted by line
    for secret in sorted(lines, key=len, reverse=True):
        if len(secret) >= 6:
            text = text.replace(secret, "********")
    return re.sub(r"(?<=://)[^/\s]+@", "********@", text)
