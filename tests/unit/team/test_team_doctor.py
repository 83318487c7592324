"""The doctor's text about several models."""

from dataclasses import asdict

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Finding
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.reports import merge_model_reports

from tests.unit.status.states import state
from tests.unit.team.team import team

BOTH = {"nodes": ["spark1", "spark2"], "memory": 0.3}
MODELS = {"chat": {"model": "org/chat", **BOTH}, "coder": {"model": "org/coder", **BOTH}}


def case(node):
    def about(model, slot):
        status, changes = state(node) | {"slot": slot}, {"accepted": 110, "switched": 90}
        status["deployment"]["weights"] = f"org/{model}"
        return {"status": status, "journals": [], "files": {}, "previous_boot": None, "changes": changes}

    return {"models": {"": about("chat", ""), "chat": about("chat", ""), "coder": about("coder", "coder")}}


def doctor(*findings, count=2):
    cases = {node: case(node) for node in ("spark1", "spark2")}
    return merge_model_reports.doctor(team(MODELS, count), cases, {}, {"findings": [asdict(each) for each in findings]})


def test_a_warning_about_a_node_stands_once_after_all_models():
    report, text = doctor(Finding("host", "warn", "The disk is nearly full.", "Free some.", "spark2"))
    assert report["ok"]
    assert text.splitlines() == [
        *("chat", "  It is healthy: it serves.", "", "coder", "  It is healthy: it serves.", ""),
        "WARN host: spark2: The disk is nearly full.",
    ]


def test_a_failure_on_a_node_without_a_model_comes_with_its_remedy():
    report, text = doctor(Finding("driver", "fail", "The driver is missing.", "Install it.", "spark3"), count=3)
    assert not report["ok"]
    assert text.endswith("\nFAIL driver: spark3: The driver is missing. Install it.")
