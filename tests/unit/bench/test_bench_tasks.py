import itertools
import re

import pytest
from bench_answers import HEAD, RIGHT, WRONG

from gb10.bench import tasks
from gb10.bench.answers import Wrong, split_thinking

CHECKS = {task.name: task.check for task in tasks.SHORT}


def passes(check, answer):
    try:
        check(answer)
    except Wrong:
        return False
    return True


@pytest.mark.parametrize("task", tasks.SHORT, ids=CHECKS)
def test_right_answers_pass_and_wrong_ones_fail(task):
    assert [answer for answer in RIGHT[task.name] if not passes(task.check, answer)] == []
    others = [answer for name in RIGHT if name != task.name for answer in RIGHT[name]]
    wrong = [*WRONG[task.name], *others, *task.turns, "", "I do not know.", "\0"]
    assert [answer for answer in wrong if passes(task.check, answer)] == []


def test_the_puzzle_has_one_solution_and_only_that_passes():
    def fits(order):
        anchor, barrel, compass, drum, easel = map(order.index, sorted(order))
        return drum == barrel + 2 and compass not in (0, 4) and easel + 1 == anchor and anchor != 4

    orders = list(itertools.permutations(["anchor", "barrel", "compass", "drum", "easel"]))
    passing = [order for order in orders if passes(CHECKS["reasoning"], f"Answer: {', '.join(order)}")]
    assert len(passing) == 1
    assert passing == list(filter(fits, orders))


def test_the_sum_follows_from_the_question():
    crates, each, bent, bag, price = map(float, re.findall(r"\d+(?:\.\d+)?", tasks.SHORT[3].turns[0]))
    assert passes(CHECKS["arithmetic"], f"Answer: {(crates * each - bent) / bag * price:.2f}")


def test_code_is_not_run(tmp_path):
    trace = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert passes(CHECKS["writing code"], f"{trace}\n{HEAD}return a_start < b_end and b_start < a_end")
    assert not passes(CHECKS["writing code"], f"{HEAD}return {trace}")
    assert list(tmp_path.iterdir()) == []


def test_the_long_task_wants_its_three_codes_in_order():
    task = tasks.long_context(100)
    register = dict(re.findall(r"Locker (\d+) opens with the code (\d+)", task.turns[0]))
    codes = [register[locker] for locker in re.findall(r"\d{5}", task.turns[0].splitlines()[-1])]
    assert passes(task.check, f"Answer: {', '.join(codes)}")
    for wrong in (codes[:2], codes[::-1], register.values()):
        assert not passes(task.check, f"Answer: {', '.join(wrong)}")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<think>a</think>\nb", ("a", "b")),
        ("a</think>b", ("a", "b")),
        ("<think>a", ("a", "")),
        ("[THINK]a[/THINK]b", ("a", "b")),
        ("b", ("", "b")),
    ],
)
def test_inline_thinking_is_not_the_answer(text, parts):
    assert split_thinking(text) == parts
