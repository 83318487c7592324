"""Run a program that downloads, such as pip, uv, git or Docker, and retry it after network failures."""

import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..base import process
from ..base.errors import NodeError
from ..base.jobs import Job
from ..base.retries import RetriesExhausted, TransientFailure
from .web import Client, host_of

_RATE_LIMIT = re.compile(r"too ?many ?requests|(?:error|status|http)\W{1,3}429\b", re.IGNORECASE)
_OUTAGE = re.compile(
    r"network is (?:unreachable|down)|no route to host|failure in name resolution|name or service not known"
    r"|could not resolve|no such host|server misbehaving|dns error|(?:failed to|could not|couldn't) connect"
    r"|connection (?:refused|reset|aborted|broken|closed)|timed out|i/o timeout|handshake timeout|client\.timeout"
    r"|deadline exceeded|error sending request|empty reply|transfer closed|unexpected disconnect|(?:early|:) EOF"
    r"|unexpected EOF|incomplete[ -]?(?:read|download)|(?:error|status|http|too many)\W{1,3}50[0234]\b",
    re.IGNORECASE,
)
_UNTRUSTED = re.compile(r"certificate.verif|invalid peer certificate|x509", re.IGNORECASE)
# An attempt that lasts this long counts as progress, but only a few times, since it may just have hung.
_LONG_TRY_SECONDS, _LONG_TRIES = 120, 5


def _setback(output: str) -> TransientFailure | None:
    """Return the temporary failure that the end of a program's output reports, if any."""
    if _UNTRUSTED.search(output):
        return None
    if _RATE_LIMIT.search(output):
        return TransientFailure("rate limit", "too many requests")
    found = _OUTAGE.findall(output)
    return TransientFailure("outage", found[-1].strip(": ")) if found else None


def indexes(job: Job) -> list[str]:
    """Return the package indexes that the owner has named."""
    return [url for url in (job.downloads["index"], *job.downloads["extra_indexes"]) if url]


def stream(
    job: Job,
    addresses: Iterable[str],
    command: process.Command,
    failure: str,
    env: Mapping[str, str],
    cwd: Path | None = None,
    answer: str | None = None,
) -> None:
    """Run a command like `process.stream`, with retries. `addresses` are its URLs that the owner may have mistyped.

    The programs say neither whether a host has answered nor how long it wants us to wait, so we ask it ourselves.
    Where we cannot ask, `answer` is the text in the program's output which shows that the host answered.
    """
    retry_policy, urls = job.retry_policy, list(addresses)
    client, host = Client(job.downloads.get("env", {}), retry_policy=retry_policy), ", ".join(map(host_of, urls))
    host = host or "the package index"

    def ask() -> TransientFailure | None:
        found = [client.probe(url) for url in urls if not answer and url.startswith(("http://", "https://"))]
        if {host_of(url) for url in urls} <= retry_policy.answered:
            retry_policy.answered.add(host)
        return next((each for each in found if each and each.kind == "rate limit"), None)

    def on_line(line: str) -> None:
        job.log(line)
        if answer and answer in line:
            retry_policy.answered.add(host)

    if host not in retry_policy.answered:
        ask()
    long_tries = 0
    while True:
        started = time.monotonic()
        try:
            process.stream(command, failure, on_line, env, cwd)
            return retry_policy.progressed(host)
        except NodeError as error:
            if time.monotonic() - started > _LONG_TRY_SECONDS and (long_tries := long_tries + 1) <= _LONG_TRIES:
                retry_policy.progressed(host)
            output = str(error).removeprefix(failure)
            if not (setback := ask() or _setback(output)):
                raise
            try:
                retry_policy.wait(host, setback)
            except RetriesExhausted as reason:
                raise RetriesExhausted(f"{failure} No download from {host} got through: {reason}.{output}") from None
