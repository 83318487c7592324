"""The events have the form that vLLM 0.32 gives them. The story real_sharing compares with the engine itself."""

import json

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.router.meter import RUNNING_USAGE, EventMeter, Meter
from hypothesis import given, strategies

DECOY = '"usage":{"prompt_tokens":999} é'


def compact(document):
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode()


def events(*documents):
    return b"".join(b"data: %s\n\n" % compact(each) for each in documents)


def chat_stream(include_usage=False, continuous_usage_stats=False):
    chunks = []
    for made, reason in enumerate([None, None, "length"], 1):
        chunks.append({"id": "c", "choices": [{"index": 0, "delta": {"content": DECOY}, "finish_reason": reason}]})
        running = {"prompt_tokens": 7, "completion_tokens": 2 * made}
        chunks[-1] |= {"usage": running} if include_usage and continuous_usage_stats else {}
    last = running | {"prompt_tokens_details": {"cached_tokens": 4}}
    chunks += [{"id": "c", "choices": [], "usage": last}] * include_usage
    chunks[-1] |= {"system_fingerprint": "vllm-1"}
    return events(*chunks) + b"data: [DONE]\n\n"


def through(meter, data, size):
    return b"".join(meter.feed(data[at : at + size]) for at in range(0, len(data), size)) + meter.end()


@pytest.mark.parametrize("asked", [{}, {"include_usage": True}, RUNNING_USAGE, {"continuous_usage_stats": True}])
@given(size=strategies.integers(1, 900))
def test_a_client_gets_the_bytes_that_it_would_get_from_the_engine(asked, size):
    meter = EventMeter(asked, 0)
    assert through(meter, chat_stream(**RUNNING_USAGE), size) == chat_stream(**asked)
    assert meter.tokens == (7, 4, 6)


def test_a_stream_that_breaks_off_counts_what_each_choice_had():
    def chunk(index, made):
        return {"choices": [{"index": index, "text": "a"}], "usage": {"prompt_tokens": 5, "completion_tokens": made}}

    meter = EventMeter({}, 0)
    meter.feed(events(chunk(0, 1), chunk(1, 1), chunk(0, 3)) + b"data: {")
    assert meter.tokens == (5, 0, 4)


def test_messages_count_their_cache_as_a_part_of_the_prompt():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 30, "output_tokens": 0}}}
    delta = {"type": "content_block_delta", "delta": {"text": "a"}}
    usage = {"input_tokens": 4, "cache_read_input_tokens": 16, "cache_creation_input_tokens": 10, "output_tokens": 3}
    meter = EventMeter(None, 0)
    assert (meter.feed(begun := events(start, delta, delta)), meter.tokens) == (begun, (30, 0, 2))
    meter.feed(events({"type": "message_delta", "delta": {}, "usage": usage}))
    assert meter.tokens == (30, 16, 3)


def test_a_response_is_estimated_until_its_last_event():
    tool = {"properties": {"usage": {"type": "string"}}}
    created = {"response": {"id": "resp_1", "tools": [tool], "usage": None}}
    meter = EventMeter(None, 12)
    meter.feed(events(created))
    assert (meter.first_token_at, meter.response_id) == (None, "resp_1")
    meter.feed(events({"delta": "a"}))
    assert meter.first_token_at and meter.tokens == (12, 0, 1)
    usage = {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 8}, "output_tokens": 2}
    meter.feed(events({"response": {"tools": [tool], "usage": usage, "later": tool}}))
    assert meter.tokens == (9, 8, 2)


@given(strategies.integers(1, 9000))
def test_a_document_is_counted_however_it_is_cut(size):
    document = compact({"data": [0.5] * 2000, "text": DECOY, "usage": {"prompt_tokens": 3}, "more": [1] * 3000})
    assert (through(meter := Meter(), document, size), meter.tokens) == (document, (3, 0, 0))
