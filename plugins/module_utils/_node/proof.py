"""What a replica has to show before clients get it: a known answer, and the speed of what it replaces."""

from __future__ import annotations

from . import api, credentials, measure
from .errors import NodeError
from .measure import RequestError, Server
from .store import Json

_TOKENS = 32
_RUNS = 3
_RUNS_BEFORE_REFUSING = 6
_THINKING_TOKENS = 256


def server(document: Json) -> Server:
    return Server(f"{document['engine']}/v1", credentials.read()["engine_key"], document["model"]["served_as"])


def known_answer(asked: Server, prompt: str, expect: str, timeout: float) -> None:
    """Some chat models make nothing of a bare prompt, so they get a second try in their own format."""
    said = measure.ask(asked, {"prompt": prompt, "max_tokens": 8 + len(expect)}, timeout).text
    if expect.lower() in said.lower():
        return
    try:
        chat = {"messages": [{"role": "user", "content": prompt}], "max_tokens": _THINKING_TOKENS}
        sample = measure.ask(asked, chat, timeout)
        if expect.lower() in (sample.reasoning + sample.text).lower():
            return
    except RequestError as error:
        if error.status != 400:  # no chat template
            raise
    raise NodeError(
        f"The model answers wrongly. After {prompt!r} it said {said!r}, and {expect!r} was expected. If this model "
        "cannot know that, set spark_known_answer, or waive it with spark_skip_checks: [answer]."
    )


def _speed(asked: Server, timeout: float) -> float:
    return measure.fixed_length(asked, _TOKENS, timeout).tokens_per_second or 0.0


def baseline(document: Json, stored: float | None) -> float | None:
    """The speed of what serves now. Clients slow a measurement down, so beside them an earlier one counts too."""
    before = api.metrics(document["engine"])
    try:
        best = max(_speed(server(document), 30) for _ in range(_RUNS))
    except RequestError:
        return stored
    counter = "generation_tokens_total"
    others = api.metrics(document["engine"]).get(counter, 0) - before.get(counter, 0) - _RUNS * _TOKENS
    return max(best, stored or 0) if others > 0 or before.get("num_requests_running") else best


def warm_speed(asked: Server, old: float | None, margin: int, timeout: float) -> float:
    """Noise only ever slows a run down, so the best one counts, and the first that is fast enough ends the wait."""
    least, best = (old or 0) * (100 - margin) / 100, 0.0
    for _ in range(_RUNS_BEFORE_REFUSING):
        best = max(best, _speed(asked, timeout))
        if best >= least:
            return best
    raise NodeError(
        f"The model is too slow: {best:.1f} tokens/s against {old:.1f} before, and spark_speed_margin allows "
        f"{margin}% less. If you expect that, raise the margin, or waive it with spark_skip_checks: [speed]."
    )
