"""Logs as people paste them, and errors that have none of the usual words."""

import textwrap

import pytest
from explain_samples import AFTERMATH, FAULTS, NO_MEMORY, SERVING, START, STOP, crash, told
from hypothesis import given, settings
from hypothesis import strategies as st

FRAME = 'Traceback (most recent call last):\n  File "/venv/a.py", line 1, in f\n    launch()\n'
WRAPS = {
    "none": lambda line, width: [line],
    "terminal": lambda line, width: [line[at : at + width] for at in range(0, len(line), width)],
    "mail": lambda line, width: textwrap.wrap(line, width),
}
PASTES = st.tuples(
    st.sampled_from(["", "  ", "    ", "\t", "> ", "> > ", ">     "]),
    st.sampled_from(list(WRAPS)),
    st.integers(72, 160),
)


def pasted(text, margin, wrap, width):
    rows = (row for line in text.splitlines() for row in WRAPS[wrap](line, width) or [""])
    return "".join(f"{margin}{row}\n" for row in rows)


@settings(max_examples=600)
@given(st.sampled_from(FAULTS), st.sampled_from(["{}", "{}" + AFTERMATH.replace("{}", "")]), PASTES)
def test_a_fault_keeps_its_verdict_however_it_is_pasted(fault, frame, paste):
    signature, text = fault
    assert told(pasted(frame.replace("{}", text), *paste))["signature"] == signature


@settings(max_examples=60)
@given(PASTES)
def test_a_healthy_log_stays_clean(paste):
    assert told(pasted(START + SERVING + STOP, *paste))["first_error"] is None


@settings(max_examples=100)
@given(st.sampled_from(["Busy: no slot", "pool.queue.Empty", "a.b._Halt: at 3", "StopIteration"]), PASTES)
def test_a_traceback_ends_in_an_error_whatever_its_class(raised, paste):
    for text in (FRAME + raised, "Here is what I get:\n" + pasted(FRAME + raised, *paste), crash(raised)):
        assert raised in told(pasted(text, *paste))["first_error"]


def test_lines_that_end_in_a_bare_carriage_return_are_counted():
    report = told((START.replace("\r", " ") + crash("KeyError: 'x'")).replace("\n", "\r"))
    assert (report["first_error"], report["line"]) == ("KeyError: 'x'", START.count("\n") + 6)


def test_a_bare_assertion_shows_what_failed():
    assert told(crash("AssertionError", "assert a == b"))["first_error"] == "AssertionError, from: assert a == b"


@pytest.mark.parametrize(
    "text",
    [
        FRAME,
        "    RuntimeError: no weights",
        "Call to ibv_create_cq failed with 19",
        "Connect to 192.0.2.2<4000> failed",
    ],
)
def test_a_piece_of_a_failure_is_not_called_clean(text):
    assert told(text)["status"] == "unknown"


def test_the_drivers_lack_of_memory_counts_only_before_an_xid_or_at_the_end():
    passing = f"{NO_MEMORY}\n{SERVING}" * 60
    assert told(passing)["status"] == "clean"
    assert told(passing + f"{NO_MEMORY}\n" * 3)["signature"] == "driver-out-of-memory"
