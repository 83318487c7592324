"""Completions and chat completions in OpenAI's formats."""

import json
import time
import uuid
from contextlib import aclosing
from http import HTTPStatus
from typing import Any

from . import faults, model
from .scheduler import EngineDeadError, Scheduler
from .web import Exchange

DEFAULT_TOKENS = 16


def error(status: int, message: str) -> dict[str, Any]:
    """Return the body of an error."""
    kind = HTTPStatus(status).phrase.replace(" ", "").removesuffix("Error") + "Error"
    return {"error": {"message": message, "type": kind, "param": None, "code": status}}


class Completion:
    """One request. Making it raises ValueError, TypeError, LookupError or AttributeError for a bad body."""

    def __init__(self, exchange: Exchange, default_model: str, max_length: int) -> None:
        body = json.loads(exchange.body)
        self._exchange = exchange
        self._chat = "messages" in body if exchange.path == "/invocations" else "/chat/" in exchange.path
        self._stream = bool(body.get("stream"))
        options = body.get("stream_options") or {}
        self._stream_usage = bool(options.get("include_usage"))
        self._running_usage = self._stream_usage and bool(options.get("continuous_usage_stats"))
        self.model: str = body.get("model") or default_model
        if self._chat and faults.kind().endswith("completion"):
            raise ValueError("You must provide a chat template if the tokenizer does not define one.")
        if faults.kind().startswith("diffusion") and body.get("temperature", 1) != 1:
            raise ValueError("The temperature sampling parameter is not yet supported with diffusion models.")

        prompt = _text(body["messages"][-1]["content"] if self._chat else body["prompt"])
        asked = len(prompt.split())
        limits = (body.get("max_completion_tokens"), body.get("max_tokens"), DEFAULT_TOKENS)
        limit = next(int(value) for value in limits if value is not None)
        if limit < 1:
            raise ValueError(f"max_tokens must be at least 1, got {limit}.")
        if asked + limit > max_length:
            raise ValueError(f"This model's maximum context length is {max_length} tokens, not {asked + limit}.")
        self._tokens, self._reason = model.answer(prompt, limit, bool(body.get("ignore_eos")))
        made = len(self._tokens)
        self._usage = {"prompt_tokens": asked, "completion_tokens": made, "total_tokens": asked + made}
        chat_kind = "chat.completion.chunk" if self._stream else "chat.completion"
        self._envelope = {
            "id": f"{'chatcmpl' if self._chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": chat_kind if self._chat else "text_completion",
            "created": int(time.time()),
            "model": self.model,
        }

    async def answer(self, scheduler: Scheduler) -> None:
        """Generate the tokens and send them."""
        if self._stream:
            await self._answer_in_events(scheduler)
            return
        try:
            text = "".join([token async for token in scheduler.generate(self._tokens, self._usage["prompt_tokens"])])
        except EngineDeadError as failure:
            self._exchange.send_json(500, error(500, str(failure)))
            return
        content = {"message": {"role": "assistant", "content": text}} if self._chat else {"text": text}
        self._exchange.send_json(200, {**self._document(content, self._reason), "usage": self._usage})

    async def _answer_in_events(self, scheduler: Scheduler) -> None:
        send = self._exchange.send_event
        self._exchange.start_events()
        sent = 0
        try:
            async with aclosing(scheduler.generate(self._tokens, self._usage["prompt_tokens"])) as tokens:
                async for token in tokens:
                    if self._chat and not sent:
                        await send(
                            self._document({"delta": {"role": "assistant", "content": ""}}, None) | self._so_far(0)
                        )
                    sent += 1
                    content = {"delta": {"content": token}} if self._chat else {"text": token}
                    await send(
                        self._document(content, self._reason if sent == len(self._tokens) else None)
                        | self._so_far(sent)
                    )
            if self._stream_usage:
                await send({**self._envelope, "choices": [], "usage": self._usage})
        except EngineDeadError as failure:
            await send(error(500, str(failure)))
        self._exchange.end_events()

    def _so_far(self, made: int) -> dict[str, Any]:
        usage = {"completion_tokens": made, "total_tokens": self._usage["prompt_tokens"] + made}
        return {"usage": self._usage | usage} if self._running_usage else {}

    def _document(self, content: dict[str, Any], reason: str | None) -> dict[str, Any]:
        return {**self._envelope, "choices": [{"index": 0, **content, "logprobs": None, "finish_reason": reason}]}


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return " ".join(part.get("text", "") if isinstance(part, dict) else str(part) for part in content)
