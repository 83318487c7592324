"""The kinds of model that vLLM serves, and how to ask each one.

A model's files do not determine its kind, since options such as `runner` and `convert` change it. But the server has
routes only for what its model can do. So the kind is found by sending requests, and is then stored on the node.
"""

import io
import json
import math
import wave
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ..base import credentials, measure
from ..base.measure import RequestError, Server
from ..base.store import read_json, write_json
from ..schema import paths
from ..schema.deployments import Outline
from ..schema.json_values import Json

_NOTES = paths.STATE / "kinds.json"
_REFUSALS = (400, 404, 405, 422, 501)
_BOUNDARY = "gb10-form-boundary"
_AUDIO_RATE = 16000  # what speech models take, so that the server needs no resampler


def _tokens(answer: Json) -> object:
    return answer["usage"]["completion_tokens"] or None


def _numbers(found: object) -> object:
    """Return `found` if it is a finite number or nested lists of them. Broken kernels give NaN, or null."""
    if isinstance(found, list):
        return found if found and all(_numbers(each) is not None for each in found) else None
    return found if isinstance(found, (int, float)) and math.isfinite(found) else None


@dataclass(frozen=True)
class Kind:
    """A kind of model, with the request to send to it and the way to read its answer."""

    name: str
    route: str
    fields: Callable[[str], Json]  # what a client has to send, for a text
    output: Callable[[Json], object]  # what the model computed, from an answer; None if there is nothing
    brief: Mapping[str, int] = field(default_factory=dict)  # keeps our own requests short
    temperature: int | None = None  # the lowest that the model accepts; None if it does not continue a text
    audio: bool = False  # the request is a form with a sound file
    distinguishes: bool = False  # different texts have to give different outputs

    @property
    def timed(self) -> bool:
        """Whether the speed can be measured, which needs tokens one by one. A diffusion model gives them in blocks."""
        return self.temperature == 0


COMPLETION = Kind("completion", "/v1/completions", lambda text: {"prompt": text}, _tokens, {"max_tokens": 2}, 0)
CHAT = replace(
    COMPLETION,
    name="chat",
    route="/v1/chat/completions",
    fields=lambda text: {"messages": [{"role": "user", "content": text}]},
)
DIFFUSION_COMPLETION = replace(COMPLETION, name="diffusion-completion", temperature=1)
DIFFUSION = replace(CHAT, name="diffusion", temperature=1)
EMBEDDING = Kind(
    "embedding",
    "/v1/embeddings",
    lambda text: {"input": text},
    lambda answer: _numbers(answer["data"][0]["embedding"]),
    distinguishes=True,
)
RERANK = Kind(
    "rerank",
    "/v1/rerank",
    lambda text: {"query": "What is the capital of France?", "documents": [text]},
    lambda answer: _numbers(answer["results"][0]["relevance_score"]),
    distinguishes=True,
)
CLASSIFICATION = Kind(
    "classification", "/classify", lambda text: {"input": text}, lambda answer: _numbers(answer["data"][0]["probs"])
)
POOLING = Kind("pooling", "/pooling", lambda text: {"input": text}, lambda answer: _numbers(answer["data"][0]["data"]))
TRANSCRIPTION = Kind(
    "transcription",
    "/v1/audio/transcriptions",
    lambda _: {"language": "en"},  # several architectures demand one
    lambda answer: answer["text"],  # may be empty, since the audio is only a tone
    {"max_completion_tokens": 2},
    audio=True,
)

# The first that answers is the model's kind: embedding models can also rerank, and rerankers also classify.
_ORDER = (COMPLETION, DIFFUSION_COMPLETION, EMBEDDING, RERANK, CLASSIFICATION, POOLING, TRANSCRIPTION)
_WITH_TEMPLATE = {COMPLETION.name: CHAT, DIFFUSION_COMPLETION.name: DIFFUSION}
KINDS = {kind.name: kind for kind in (*_WITH_TEMPLATE.values(), *_ORDER)}


def engine(document: Outline) -> Server:
    """Return the server of a node's deployment."""
    return Server(f"{document['engine']}/v1", credentials.read()["engine_key"], document["model"]["served_as"])


def _tone() -> bytes:
    """Return a second of 440 Hz as a WAV file."""
    samples = (int(8000 * math.sin(2 * math.pi * 440 * n / _AUDIO_RATE)) for n in range(_AUDIO_RATE))
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, _AUDIO_RATE, _AUDIO_RATE, "NONE", ""))
        sound.writeframes(b"".join(sample.to_bytes(2, "little", signed=True) for sample in samples))
    return file.getvalue()


def _encode(kind: Kind, fields: Json) -> tuple[bytes, str]:
    if not kind.audio:
        return json.dumps(fields).encode(), "application/json"
    head = f"--{_BOUNDARY}\r\nContent-Disposition: form-data; name="
    form = "".join(f'{head}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    form += f'{head}"file"; filename="tone.wav"\r\nContent-Type: audio/wav\r\n\r\n'
    return form.encode() + _tone() + f"\r\n--{_BOUNDARY}--\r\n".encode(), f"multipart/form-data; boundary={_BOUNDARY}"


def ask(server: Server, kind: Kind, timeout: float, text: str = "Hello") -> object:
    """Send the model a request of this `kind`, and return its output."""
    fields = {"model": server.model, **kind.fields(text), **kind.brief}
    if kind.temperature is not None:
        fields["temperature"] = kind.temperature
    answer = measure.post(server, server.url.removesuffix("/v1") + kind.route, *_encode(kind, fields), timeout)
    try:
        output = kind.output(json.loads(answer))
    except (ValueError, LookupError, TypeError):
        output = None
    if output is None:
        raise RequestError(502, f"{kind.route} gave an answer without a usable output: {answer[:200]}")
    return output


def _is_unsupported(refusal: RequestError) -> bool:
    """Tell whether the model does not support the route. Early vLLM has all routes, and says so in the error text."""
    return refusal.status in (404, 405, 501) or "The model does not support" in str(refusal)


def probe(server: Server, timeout: float, likely: Kind | None = None) -> Kind:
    """Try each kind's request until one works, and return that kind."""
    refusals: list[tuple[Kind, RequestError]] = []
    for kind in ([likely] if likely else []) + [kind for kind in _ORDER if kind is not likely]:
        try:
            ask(server, kind, timeout)
        except RequestError as error:
            if error.status not in _REFUSALS:
                raise
            refusals.append((kind, error))
        else:
            return kind
    kind, refusal = next((each for each in refusals if not _is_unsupported(each[1])), refusals[0])
    if kind.audio and not _is_unsupported(refusal):
        refusal.args = (f"{refusal}. vLLM may lack an audio decoder: add soundfile and av to spark_extra_packages",)
    raise refusal


def identify(server: Server, timeout: float, known: Kind | None = None) -> Kind:
    """Return the model's kind, telling chat from completion. The chat request is skipped if it is `known` to work."""
    kind = probe(server, timeout)
    if chat := _WITH_TEMPLATE.get(kind.name):
        if chat == known:
            return chat
        try:
            ask(server, chat, timeout)
        except RequestError as error:
            if error.status not in _REFUSALS:  # without a chat template it is 400
                raise
        else:
            return chat
    return kind


def _notes() -> dict[str, str]:
    return dict((read_json(_NOTES) or {}).get("models", {}))


def note(model: str, kind: Kind) -> None:
    """Store the kind of the model that is served under this name."""
    if _notes().get(model) != kind.name:
        write_json(_NOTES, {"models": _notes() | {model: kind.name}})


def noted(model: str) -> Kind | None:
    """Return the kind that the last run found, if one did."""
    return KINDS.get(_notes().get(model, ""))


def outcome(server: Server, timeout: float) -> tuple[int, str]:
    """Probe the model, and return 200 or the status and text of the failure. The status is 0 without an answer."""
    try:
        probe(server, timeout, noted(server.model))
    except RequestError as error:
        return error.status, str(error).removeprefix(f"status {error.status}: ")
    return 200, ""
