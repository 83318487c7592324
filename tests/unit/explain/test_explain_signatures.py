import re
import tomllib
from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import explain
from explain_samples import AFTERMATH, FAULTS, FORMS, SERVING, START, STOP, WARNINGS, crash, told

DATA = tomllib.loads(Path(explain.__file__).with_name("signatures.toml").read_text())
ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("form", FORMS)
def test_each_fault_is_found_between_harmless_lines_and_consequences(form):
    reports = [told(FORMS[form](START + text + AFTERMATH)) for _, text in FAULTS]
    assert [report["signature"] for report in reports] == [signature for signature, _ in FAULTS]
    assert all(report["known"] and report["line"] > START.count("\n") for report in reports)


@pytest.mark.parametrize("form", FORMS)
def test_a_healthy_life_is_clean(form):
    report = told(FORMS[form](START + SERVING + STOP))
    assert (report["known"], report["first_error"], report["others"]) == (False, None, [])


@pytest.mark.parametrize("form", FORMS)
def test_an_unknown_exception_is_shown_and_not_its_source_line(form):
    source = 'raise ValueError("heads must be divisible by tensor parallel size")'
    text = START + crash("KeyError: 'lm_head'", source)
    report = told(FORMS[form](text + AFTERMATH))
    assert (report["known"], report["line"]) == (False, text.count("\n"))
    assert report["first_error"].endswith("KeyError: 'lm_head'")


@pytest.mark.parametrize(("signature", "text"), WARNINGS)
def test_a_warning_is_reported_alone_and_hides_nothing(signature, text):
    alone = told(START + text + SERVING)
    assert (alone["known"], alone["status"], alone["signature"]) == (True, "warning", signature)
    later = told(START + text + crash("KeyError: 'x'"))
    assert (later["first_error"], later["others"][0]["signature"]) == ("KeyError: 'x'", signature)


def test_a_hint_is_never_blamed():
    report = told("NCCL INFO NET/IB : Using [0]rocep1s0f1:1/RoCE [RO]; OOB enp1s0f1np1\n")
    assert (report["first_error"], report["others"][0]["signature"]) == (None, "one-half")


def test_every_signature_has_a_sample():
    sampled = {signature for signature, _ in FAULTS + WARNINGS} | {"one-half"}
    assert sorted(entry["id"] for entry in DATA["signature"]) == sorted(sampled)


def test_advice_names_only_variables_that_exist():
    declared = "".join(path.read_text() for path in ROOT.glob("roles/*/meta/argument_specs.yml"))
    advice = " ".join(text for entry in DATA["signature"] for text in explain.advice(entry["id"]))
    assert [name for name in re.findall(r"spark_\w+", advice) if f" {name}:" not in declared] == []
