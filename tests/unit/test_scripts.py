import json

import pytest

from scripts.demo import answer_in
from scripts.run_tests import Outcome, count, lanes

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


def test_real_scenarios_share_a_lane():
    assert lanes(["default", "real", "real-trio", "x"]) == [["real", "real-trio"], ["default"], ["x"]]


def test_the_demo_needs_an_answer():
    def reply(content):
        return json.dumps({"choices": [{"message": {"content": content}}]})

    assert answer_in(reply(" Paris. ")) == "Paris."
    for bad in (reply(" "), reply(None), '{"error": "Unauthorized"}', ""):
        with pytest.raises(SystemExit, match="no answer"):
            answer_in(bad)
