"""Read the numbers of tokens from an answer while it passes, and take out those that the client has not asked for.

It looks for the member "usage" in the bytes, since parsing all of each event would cost more than passing it on. Inside
a JSON string quotes are escaped, so no text can pass for that member.
"""

import json
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..gateway.usage import Tokens
from .fields import is_true

RUNNING_USAGE = {"include_usage": True, "continuous_usage_stats": True}  # so that a broken stream has its count
_USAGE = re.compile(rb'"usage": ?(?=\{)')
_NO_CHOICES = re.compile(rb'"choices": ?\[\]')
_CHOICE = re.compile(rb'"choices": ?\[\{"index": ?(\d+)')
_FINISHED = re.compile(rb'"finish_reason": ?"')
_FINGERPRINT = re.compile(rb',"system_fingerprint":"[^"]*"')
_RESPONSE_ID = re.compile(rb'"id": ?"(resp_[\w-]+)"')
_LONGEST_USAGE, _LONGEST_EVENT = 4096, 2**24
_decode = json.JSONDecoder().raw_decode


class _Found(NamedTuple):
    tokens: Tokens
    start: int
    end: int


def _number(value: object) -> int:
    return value if type(value) is int and 0 < value < 2**40 else 0


def _tokens(usage: Mapping[str, Any]) -> Tokens | None:
    """Read the usage of any of vLLM's routes. Anthropic's form leaves the cache's tokens out of the input."""
    if isinstance(usage.get("tokens"), dict):  # Cohere's form
        return _tokens(usage["tokens"])
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    prompt = _number(usage.get("prompt_tokens") or usage.get("input_tokens"))
    cached = _number(usage.get("cache_read_input_tokens"))
    prompt += cached + _number(usage.get("cache_creation_input_tokens"))
    cached += _number(details.get("cached_tokens")) if isinstance(details, dict) else 0
    completion = _number(usage.get("completion_tokens") or usage.get("output_tokens"))
    return Tokens(prompt, cached, completion) if prompt or completion else None


def _last_usage(data: bytes) -> _Found | None:
    for mark in reversed([*_USAGE.finditer(data)]):
        try:
            usage, length = _decode(data[mark.end() : mark.end() + _LONGEST_USAGE].decode("latin-1"))
        except (ValueError, RecursionError):
            continue
        if tokens := _tokens(usage):
            return _Found(tokens, mark.start(), mark.end() + length)
    return None


class Meter:
    """For an answer that is one document, and for the messages of a websocket."""

    def __init__(self) -> None:
        self._tokens, self._rest = Tokens(), b""
        self.first_token_at: float | None = None
        self.response_id = ""  # by which a later request of the Responses API names this one

    @property
    def tokens(self) -> Tokens:
        return self._tokens

    def _note_id(self, data: bytes) -> None:
        if found := _RESPONSE_ID.search(data, 0, _LONGEST_USAGE):
            self.response_id = self.response_id or found[1].decode()

    def feed(self, data: bytes) -> bytes:
        """Read a piece of the answer, and return what the client is to get now."""
        if not self._rest:
            self._note_id(data)
        window = self._rest + data
        self._rest = window[-_LONGEST_USAGE:]
        if found := _last_usage(window):
            self._tokens = found.tokens
        return data

    def end(self) -> bytes:
        """Return what has been kept back."""
        return b""

    def add_message(self, message: bytes) -> None:
        if found := _last_usage(message):
            self._tokens = Tokens(*map(sum, zip(self._tokens, found.tokens, strict=True)))


class EventMeter(Meter):
    """For server-sent events. `asked` has the client's stream_options, if the router has replaced them."""

    def __init__(self, asked: Mapping[str, Any] | None, prompt_estimate: int) -> None:
        super().__init__()
        self._shows_last = asked is None or is_true(asked.get("include_usage"))
        self._shows_running = asked is None or (self._shows_last and is_true(asked.get("continuous_usage_stats")))
        self._estimate, self._deltas, self._kept = prompt_estimate, 0, b""
        self._by_choice: dict[bytes, int] = {}

    @property
    def tokens(self) -> Tokens:
        """Return the engine's last count. If a stream has broken off before one, each delta counts as a token."""
        prompt, cached, completion = self._tokens
        return Tokens(prompt or self._estimate, cached, completion or self._deltas)

    def _event(self, event: bytes) -> bytes:
        has_delta = b'"delta"' in event
        self._deltas += has_delta and not self._by_choice
        if self.first_token_at is None:
            self._note_id(event)
            self.first_token_at = time.monotonic() if has_delta or b'"choices"' in event else None
        kept, self._kept = self._kept, b""
        if not (found := _last_usage(event)):
            return kept + event + b"\n\n"
        self._tokens = found.tokens
        if choice := _CHOICE.search(event):  # a running count is that of one choice
            self._by_choice[choice[1]], self._deltas = found.tokens.completion, 0
            self._tokens = Tokens(*found.tokens[:2], sum(self._by_choice.values()))
            if not self._shows_running:
                event = event[: found.start].rstrip(b", ") + event[found.end :]
            if not self._shows_last and _FINISHED.search(event):
                event, self._kept = b"", event + b"\n\n"
        elif not self._shows_last and _NO_CHOICES.search(event):
            # vLLM puts its fingerprint into its last chunk, which for this client is the one before.
            if kept and (fingerprint := _FINGERPRINT.search(event)):
                kept = kept.removesuffix(b"}\n\n") + fingerprint[0] + b"}\n\n"
            event = b""
        return kept + (event and event + b"\n\n")

    def feed(self, data: bytes) -> bytes:
        *events, self._rest = (self._rest + data).split(b"\n\n")
        passed = b"".join(map(self._event, events))
        return passed + self.end() if len(self._rest) > _LONGEST_EVENT else passed

    def end(self) -> bytes:
        rest, self._kept, self._rest = self._kept + self._rest, b"", b""
        return rest
