import bz2
import gzip
import itertools
import json
import re
import tracemalloc

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import explain
from click.testing import CliRunner
from explain_samples import FAULTS, NCCL, SERVING, START, crash, told
from hypothesis import given, settings
from hypothesis import strategies as st

from gb10.cli import main

MIB = 2**20
SIGN = b"RuntimeError: no kernel image is available"


@pytest.mark.parametrize("before", [1, 150, 250, 350, 420])
def test_a_fault_of_several_lines_across_a_block_boundary(before):
    padding = (b"x" * 99 + b"\n") * (MIB // 100 - 5)
    padding += b"y" * (MIB - len(padding) - before - 1) + b"\n"
    log = padding + crash("RuntimeError: Error Internal", "cutlass_scaled_mm()").encode() + padding
    report = told(log)
    assert (report["signature"], report["line"]) == ("cutlass-fp8", padding.count(b"\n") + 6)


def test_bytes_may_arrive_one_by_one():
    log = (START + FAULTS[1][1]).encode("utf-16")
    assert explain.conclude([explain.scan("log0", (bytes([byte]) for byte in log))]) == told(log)


@pytest.mark.parametrize("filler", [b"x", b"12%\r", b"ERROR 03-04 10:00:00 [a.py:1] Broken pipe\n"])
def test_memory_does_not_grow_with_the_log(filler):
    def peak(blocks):
        block = filler.rjust(100, b"z" if len(filler) < 9 else b" ") * (MIB // 100)
        tracemalloc.start()
        report = explain.conclude([explain.scan("big", itertools.chain([block] * blocks, [b" " + SIGN]))])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "no kernel image" in report["first_error"] and len(report["first_error"]) < 700
        assert report["line"] == 1 + blocks * block.count(b"\n")
        return size

    assert peak(8) < peak(4) + 2 * MIB


def test_a_number_still_decides_after_many_lines_of_the_same_shape():
    line = NCCL + "Call to ibv_modify_qp failed with {}\n"
    assert told(line.format(19) * 500 + line.format(110))["others"][0]["signature"] == "ring-wrong-port"


def test_a_cut_gzip_gives_what_it_has():
    assert told(gzip.compress(SIGN + b"\n" + START.encode())[:-40])["known"]


@pytest.mark.parametrize(
    "text",
    [
        "hf_sEcReTvalue123",
        "Authorization: Bearer sEcReT",
        "https://me:sEcReT@example.org/x",
        "VLLM_API_KEY=sEcReT",
        "--api-key sEcReT",
        "{'api_key': ['sEcReT']}",
        "['--api-key', 'sEcReT']",
        "https://example.org/x?token=sEcReT",
    ],
)
def test_secrets_are_not_passed_on(text):
    shown = told(f"ValueError: refused {text}")["first_error"]
    assert shown.startswith("ValueError: refused") and "sEcReT" not in shown


PIECES = [SIGN, b"\n", b"\r", b"\x1b]0;x\x07", b"\xc2\x9b", b'{"MESSAGE":[', b'{"log":', b'"\\ud800"}', b"ERROR 13-45 "]
PIECES += [b"99:00:00 ", b"0001-01-01T00:00:00+23:59 ", b"ValueError: ", b"\xe2\x80\xae"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=6), max_size=20))
def test_any_bytes_give_printable_text(pieces):
    assert (told(b"\n" + b"".join(pieces))["first_error"] or "").isprintable()


def test_only_its_whole_header_makes_a_log_a_bzip2_file():
    assert told(b"\n1AY&SY")["first_error"] is None
    assert "it is packed" in run("-", stdin=bz2.compress(SIGN)).stderr


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, ["explain", *map(str, arguments)], input=stdin)


def test_the_command_reads_files_and_standard_input(tmp_path):
    clean = tmp_path / "head.log"
    clean.write_text(START + SERVING)
    result = run(clean, "--json")
    assert (result.exit_code, json.loads(result.stdout)["first_error"]) == (0, None)
    result = run(clean, "-", stdin=SIGN)
    assert result.exit_code == 1
    assert "standard input, line 1" in result.stdout and explain.advice("no-kernel-image")[1] in result.stdout


@pytest.mark.parametrize(("name", "said"), [("absent", "No such file"), (".", "folder"), ("bad.gz", "damaged")])
def test_bad_input(tmp_path, name, said):
    (tmp_path / "bad.gz").write_bytes(gzip.compress(b"")[:10] + b"\xff" * 50)
    result = run(tmp_path / name, "--json")
    assert result.exit_code == 2 and said in json.loads(result.stdout)["error"]


ATOMS = [
    "a",
    "B",
    "1",
    " ",
    "|",
    ".",
    "?",
    "*",
    "+",
    "{0,2}",
    "(",
    ")",
    "(?:",
    "[a|(]",
    r"\b",
    r"\(",
    r"\x61",
    "^",
    "$",
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@settings(max_examples=300)
@given(st.lists(st.sampled_from(ATOMS), max_size=7).map("".join))
def test_a_needle_rules_out_no_line_that_its_expression_matches(pattern):
    try:
        expression = re.compile(pattern, re.I)
    except re.error:
        return
    needles = explain.catalogue.needles(pattern)
    for line in ("".join(each) for size in range(4) for each in itertools.product("Ab1 (", repeat=size)):
        assert not expression.search(line) or any(needle in line.lower().encode() for needle in needles)


def test_needles_are_the_plain_text_of_each_alternative():
    assert explain.catalogue.needles(r"(with|error)[ =:]*61\b|No data") == (b"61", b"no data")


@given(st.binary(max_size=9), st.binary(min_size=1, max_size=20), st.binary(max_size=9))
def test_sifting_keeps_a_word_wherever_it_stands(before, word, after):
    assert explain.scanning._sifted([word], before + word + after) == [word]
