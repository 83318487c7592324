import json
import os
import select

import pytest

from scripts.commands import ROOT, command
from scripts.demo import answer_in
from scripts.outcomes import Outcome, count, summary
from scripts.run_tests import LONGEST, SCENARIOS, Run, _reporting, stories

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
        ["Failures in: lint", "FAILED lint", "    a.py:1: bad", "0 passed, 1 failed"],
    ]


def test_every_scenario_and_story_runs_but_the_slow_ones_and_the_long_ones_start_first():
    assert set(SCENARIOS) == {path.parent.name for path in ROOT.glob("molecule/*/molecule.yml")}
    files = set(ROOT.glob("tests/integration/**/test_*.py"))
    assert set(stories(slow=True).values()) == files
    assert set(stories().values()) == {path for path in files if "slow" not in path.parts}
    assert tuple(stories())[: len(LONGEST)] == LONGEST


def test_a_failing_run_ends_with_the_failed_tests_own_output(tmp_path):
    (tmp_path / "test_story.py").write_text(
        "def test_it():\n    print('booted spark1')\n"
        "    raise OSError('site.yml ended:\\n[ERROR]: No packet crosses.')\n"
        "def test_another():\n    print('all is well')\n"
    )
    run, reports = Run(tmp_path), tmp_path / "reports"
    words = ["pytest", "--tb=short", "-c", "/dev/null", str(tmp_path / "test_story.py")]
    run.step("story", command(*words, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **_reporting(reports)), reports)
    run.step("a later step", ["echo", "fine"])
    lines = [line.strip() for line in summary(run.outcomes)]
    assert lines[:3] == ["Failures in: story", "FAILED story: test_it at test_story.py:3", "booted spark1"]
    assert lines[-3:] == ["E   OSError: site.yml ended:", "E   [ERROR]: No packet crosses.", "1 passed, 1 failed"]


def test_a_dozen_failures_share_the_room_and_each_shows_its_end():
    lines = summary([Outcome(f"{n}", 0, 1, {f"test {n}": [*["line"] * 900, "error"]}) for n in range(12)])
    assert (len(lines) < 400, lines.count("    error")) == (True, 12)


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
