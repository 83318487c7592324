import json
import os
import select

import pytest

from scripts.commands import ROOT
from scripts.demo import answer_in
from scripts.run_tests import LONGEST, Outcome, Run, count, usual

GOOD = "<testsuite><testcase/><testcase/></testsuite>"
MIXED = "<testsuite><testcase/><testcase><failure/></testcase><testcase><skipped/></testcase></testsuite>"


@pytest.mark.parametrize(
    ("status", "reports", "totals"),
    [(0, [GOOD, GOOD], (4, 0)), (1, [MIXED], (1, 2)), (1, [GOOD], (2, 1)), (0, [], (0, 1)), (0, [GOOD, "<"], (2, 1))],
)
def test_totals_come_from_the_reports_and_the_exit_status(tmp_path, status, reports, totals):
    for number, report in enumerate(reports):
        (tmp_path / f"{number}.xml").write_text(report)
    assert count("step", status, tmp_path) == Outcome("step", *totals)


def test_a_linter_counts_only_when_it_fails():
    assert [count("lint", status, None) for status in (0, 2)] == [Outcome("lint", 0, 0), Outcome("lint", 0, 1)]


def test_long_scenarios_start_first_and_slow_ones_not_at_all():
    assert usual(["amended", "default", "faults", "recovery", "slow-real"]) == [
        "default",
        "recovery",
        "faults",
        "amended",
    ]
    assert set(LONGEST) <= {path.parent.name for path in ROOT.glob("molecule/*/molecule.yml")}


def test_a_hung_step_fails_with_its_log_and_leaves_no_process(tmp_path, capsys):
    """The step ends with status 0 when interrupted. Its child ignores that, in a session of its own."""
    os.mkfifo(pipe := tmp_path / "held")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    script = 'trap "exit 0" INT; echo waiting for ever; setsid sleep 600 >"$0" & wait'
    run = Run(tmp_path)
    run.step("hung", ["env", "--default-signal=INT", "sh", "-c", script, str(pipe)], limit=3)
    assert run.outcomes == [Outcome("hung", 0, 1)]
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
