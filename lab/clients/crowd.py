"""Many requests at set times, each timed, from a process of its own on the lab's LAN."""

from __future__ import annotations

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import aiohttp

from lab.owner import ROOT, Owner


@dataclass
class Request:
    key: str
    body: dict[str, Any]
    path: str = "/v1/chat/completions"
    at: float = 0  # seconds after the first
    patience: float | None = None  # seconds after which the client hangs up
    padding: int = 0  # bytes of white space after the body
    until: float = 0  # it is sent again and again, up to this many seconds after the first


@dataclass
class Answer:
    """Times count from the first request."""

    number: int  # of its request
    start: float
    status: int = 0  # none came
    headers: dict[str, str] = field(default_factory=dict)
    text: str = ""
    arrivals: list[float] = field(default_factory=list)  # of its pieces
    end: float = 0
    is_whole: bool = False

    @property
    def first(self) -> float:
        return self.arrivals[0] - self.start

    @property
    def longest_pause(self) -> float:
        return max(after - before for before, after in zip(self.arrivals, self.arrivals[1:], strict=False))

    @property
    def events(self) -> list[dict[str, Any]]:
        return [json.loads(line[5:]) for line in self.text.splitlines() if line.startswith("data: {")]

    @property
    def error(self) -> dict[str, Any]:
        return dict(json.loads(self.text)["error"])


def chat(model: str, tokens: int, text: str = "Tell a long story.", **more: Any) -> dict[str, Any]:
    """Return the body of a stream of exactly so many tokens."""
    messages = [{"role": "user", "content": text}]
    return {"model": model, "messages": messages, "max_tokens": tokens, "ignore_eos": True, "stream": True, **more}


@contextmanager
def sending(owner: Owner, requests: Sequence[Request], host: str | None = None) -> Iterator[list[Answer]]:
    """Send the requests during a block. Its end waits for them, and fills the list with their answers in order."""
    address = host or owner.get("spark_api_address") or owner.lab.address("spark1")
    command, answers = owner.lab.on_lan(sys.executable, "-m", "lab.clients.crowd"), list[Answer]()
    with subprocess.Popen(command, cwd=ROOT, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdin and child.stdout
        print(json.dumps([f"http://{address}:8000", list(map(asdict, requests))]), file=child.stdin, flush=True)
        child.stdout.readline()
        try:
            yield answers
        except BaseException:
            child.kill()
            raise
        answers += (Answer(**each) for each in json.loads(child.stdout.read()))


def send(owner: Owner, *requests: Request, host: str | None = None) -> list[Answer]:
    with sending(owner, requests, host) as answers:
        pass
    return answers


async def _ask(session: aiohttp.ClientSession, number: int, request: Request, began: float) -> Answer:
    async def padded() -> Any:
        yield body
        for sent in range(0, request.padding, 2**16):
            yield b" " * min(2**16, request.padding - sent)
            await asyncio.sleep(0)

    answer, body, text = Answer(number, time.monotonic() - began), json.dumps(request.body).encode(), b""
    headers = {"Authorization": f"Bearer {request.key}", "Content-Type": "application/json"}
    try:
        async with (
            asyncio.timeout(request.patience),
            session.post(request.path, data=padded() if request.padding else body, headers=headers) as response,
        ):
            answer.status, answer.headers = response.status, {k.lower(): v for k, v in response.headers.items()}
            async for piece in response.content.iter_any():
                answer.arrivals.append(time.monotonic() - began)
                text += piece
            answer.is_whole = True
    except (aiohttp.ClientError, TimeoutError):
        pass
    answer.end, answer.text = time.monotonic() - began, text.decode(errors="replace")
    return answer


async def _send_all(url: str, requests: list[Request]) -> list[Answer]:
    async def repeat(number: int, request: Request) -> list[Answer]:
        await asyncio.sleep(request.at)
        answers = [await _ask(session, number, request, began)]
        while time.monotonic() - began < request.until:
            answers.append(await _ask(session, number, request, began))
        return answers

    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with aiohttp.ClientSession(url, connector=connector, timeout=aiohttp.ClientTimeout()) as session:
        print("running", flush=True)
        began = time.monotonic()
        return [
            answer for each in await asyncio.gather(*map(repeat, range(len(requests)), requests)) for answer in each
        ]


if __name__ == "__main__":
    url, given = json.loads(sys.stdin.readline())
    json.dump(list(map(asdict, asyncio.run(_send_all(url, [Request(**each) for each in given])))), sys.stdout)
