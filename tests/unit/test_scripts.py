import json
import os
import select
import subprocess
import sys

import pytest

from scripts.commands import ROOT
from scripts.demo import answer_in
from scripts.outcomes import Outcome, count, summary
from scripts.run_tests import LONGEST, SCENARIOS, Run, stories

GOOD = "<testsuite><testcase/><testcase/></testsuite>"
MIXED = "<testsuite><testcase/><testcase><failure/></testcase><testcase><skipped/></testcase></testsuite>"


@pytest.mark.parametrize(
    ("status", "reports", "totals"),
    [(0, [GOOD, GOOD], (4, 0)), (1, [MIXED], (1, 2)), (1, [GOOD], (2, 1)), (0, [], (0, 1)), (0, [GOOD, "<"], (2, 1))],
)
def test_totals_come_from_the_reports_and_the_exit_status(tmp_path, status, reports, totals):
    for number, report in enumerate(reports):
        (tmp_path / f"{number}.xml").write_text(report)
    outcome = count("step", status, tmp_path)
    assert (outcome.passed, outcome.failed) == totals


def test_a_linter_counts_only_when_it_fails():
    assert [summary([count("lint", status, None, "a.py:1: bad")]) for status in (0, 2)] == [
        ["0 passed, 0 failed"],
        ["FAILED lint", "    a.py:1: bad", "Failures in: lint", "0 passed, 1 failed"],
    ]


def test_every_scenario_and_story_runs_but_the_slow_ones_and_the_long_ones_start_first():
    assert set(SCENARIOS) == {path.parent.name for path in ROOT.glob("molecule/*/molecule.yml")}
    files = set(ROOT.glob("tests/integration/**/test_*.py"))
    assert set(stories(slow=True).values()) == files
    assert set(stories().values()) == {path for path in files if "slow" not in path.parts}
    assert tuple(stories())[: len(LONGEST)] == LONGEST


def test_the_summary_names_a_failed_test_its_line_and_the_playbooks_error(tmp_path):
    output = "site.yml ended with status 2:\nTASK [One]\nok: [spark1]\n[ERROR]: No packet crosses.\nPLAY RECAP"
    (tmp_path / "test_story.py").write_text(f"def test_it():\n    raise AssertionError({output!r})\n")
    pytest_run = [sys.executable, "-m", "pytest", "--tb=short", "--junitxml=report.xml", "test_story.py"]
    status = subprocess.run(pytest_run, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).returncode
    assert summary([count("story", status, tmp_path)]) == [
        "FAILED story: test_it",
        "    test_story.py:2: AssertionError: site.yml ended with status 2:",
        "    [ERROR]: No packet crosses.",
        "    PLAY RECAP",
        "Failures in: story",
        "0 passed, 1 failed",
    ]


def test_a_dozen_failures_fit_forty_lines():
    assert len(summary([Outcome(f"{n}", 0, 1, {f"test {n}": ["line"] * 30}) for n in range(12)])) <= 40


@pytest.mark.parametrize(
    ("failures", "status", "last"),
    [
        ({"main": 0, "rest": 0}, 0, "4 passed, 0 failed"),
        ({"main": 1, "rest": 0}, 1, "4 passed, 1 failed"),
        ({"main": 0}, 1, "2 passed, 1 failed"),
    ],
)
def test_the_totals_cover_both_parts_and_a_missing_one_fails(tmp_path, failures, status, last):
    for part, failed in failures.items():
        (tmp_path / f"{part}.json").write_text(json.dumps([{"name": part, "passed": 2, "failed": failed}]))
    totals = [sys.executable, "-m", "scripts.run_tests", "totals"]
    done = subprocess.run(totals, cwd=ROOT, env={"GB10_TEST_RUN": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (status, last)


def test_a_hung_step_fails_with_its_log_and_leaves_no_process(tmp_path, capsys):
    """The step ends with status 0 when interrupted. Its child ignores that, in a session of its own."""
    os.mkfifo(pipe := tmp_path / "held")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    script = 'trap "exit 0" INT; echo waiting for ever; setsid sleep 600 >"$0" & wait'
    run = Run(tmp_path)
    run.step("hung", ["env", "--default-signal=INT", "sh", "-c", script, str(pipe)], limit=3)
    assert [(outcome.name, outcome.failed) for outcome in run.outcomes] == [("hung", 1)]
    shown = capsys.readouterr().out
    assert "waiting for ever" in shown
    assert "hung was ended at its limit of 3 s" in shown
    assert select.select([reader], [], [], 60)[0], "the child still holds the pipe"
    os.close(reader)


def test_the_demo_needs_an_answer():
    def reply(content):
        return json.dumps({"choices": [{"message": {"content": content}}]})

    assert answer_in(reply(" Paris. ")) == "Paris."
    for bad in (reply(" "), reply(None), '{"error": "Unauthorized"}', ""):
        with pytest.raises(SystemExit, match="no answer"):
            answer_in(bad)
