"""The HTTP routes."""

import json
from argparse import Namespace

from . import __version__, faults, tasks
from .completions import Completion, error
from .scheduler import EngineDeadError, Scheduler
from .web import Exchange

GENERATING = ("/v1/completions", "/v1/chat/completions", "/invocations")


class Api:
    """Like vLLM's, the key guards `/v1` but not `/invocations`, and `/health` runs nothing."""

    def __init__(self, options: Namespace, scheduler: Scheduler) -> None:
        self._options = options
        self._scheduler = scheduler
        self._names: list[str] = options.served_model_name or [str(options.model)]
        self.draining = False

    async def handle(self, exchange: Exchange) -> None:
        """Answer one request."""
        path = exchange.path
        accepted = [f"Bearer {key}" for key in self._options.api_key]
        if accepted and path.startswith("/v1") and exchange.headers.get("authorization") not in accepted:
            exchange.send_json(401, {"error": "Unauthorized"})
        elif path in tasks.ROUTES.get(faults.kind(), ()):
            await self._compute(exchange)
        elif path in GENERATING and faults.kind() not in tasks.ROUTES:
            await self._generate(exchange)
        elif path in ("/health", "/ping"):
            exchange.send(503 if self._scheduler.aborted else 200)
        elif path == "/version":
            exchange.send_json(200, {"version": __version__})
        elif path == "/v1/models":
            card = {"object": "model", "created": 0, "owned_by": "vllm", "root": str(self._options.model)}
            cards = [{"id": name, **card, "max_model_len": self._options.max_model_len} for name in self._names]
            exchange.send_json(200, {"object": "list", "data": cards})
        elif path == "/metrics":
            exchange.send(200, self._metrics(), "text/plain; version=0.0.4; charset=utf-8")
        else:
            exchange.send_json(404, {"detail": "Not Found"})

    async def _generate(self, exchange: Exchange) -> None:
        if exchange.method != "POST":
            exchange.send_json(405, {"detail": "Method Not Allowed"})
            return
        try:
            completion = Completion(exchange, self._names[0], self._options.max_model_len)
        except (ValueError, TypeError, LookupError, AttributeError) as failure:
            exchange.send_json(400, error(400, f"Invalid request: {failure}"))
            return
        if completion.model not in self._names:
            exchange.send_json(404, error(404, f"The model `{completion.model}` does not exist."))
        elif self.draining:
            exchange.send_json(503, error(503, "The server is shutting down."))
        else:
            await completion.answer(self._scheduler)

    async def _compute(self, exchange: Exchange) -> None:
        try:
            answer = tasks.answer(exchange)
            async for _ in self._scheduler.generate([""]):
                pass
        except (ValueError, TypeError, LookupError, AttributeError) as failure:
            exchange.send_json(400, error(400, str(failure)))
        except EngineDeadError as failure:
            exchange.send_json(500, error(500, str(failure)))
        else:
            exchange.send_json(200, answer)

    def _metrics(self) -> str:
        scheduler = self._scheduler
        labels = f'{{engine="0",model_name={json.dumps(self._names[0])}}}'
        series = (
            ("num_requests_running", "gauge", scheduler.running),
            ("num_requests_waiting", "gauge", scheduler.in_flight - scheduler.running),
            ("kv_cache_usage_perc", "gauge", scheduler.cached_chunks / 100_000),
            ("generation_tokens_total", "counter", scheduler.generated),
            ("request_success_total", "counter", scheduler.succeeded),
        )
        return "".join(
            f"# TYPE vllm:{name} {kind}\nvllm:{name}{labels} {float(value)}\n" for name, kind, value in series
        )
