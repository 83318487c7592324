"""The ten tasks' checks, which raise Wrong. The prompts are in tasks.toml. Increase SUITE when either changes."""

import json
import random
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import syntax
from .answers import Wrong, blocks, final, lines, plain, require, words

SUITE = 1
LONG_CONTEXT = "long context"
_TEXTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_PARTS: dict[str, str] = _TEXTS["parts"]


@dataclass(frozen=True)
class Task:
    name: str
    turns: tuple[str, ...]
    check: Callable[[str], None]  # checks the last turn's answer


def _check_reasoning(answer: str) -> None:
    order = ["easel", "anchor", "barrel", "compass", "drum"]
    given = re.findall("|".join(order), final(answer).lower())
    require(given == order, f"The order is {', '.join(order)}; the answer has {', '.join(given[:9]) or 'none'}.")


def _check_code(answer: str) -> None:
    found = syntax.function(answer, "overlaps")
    names = [parameter.arg for parameter in found.args.args]
    require(names == ["a_start", "a_end", "b_start", "b_end"], "The function has other parameters.")
    needed = {("a_start", "<", "b_end"), ("b_start", "<", "a_end")}
    implied = {(f"{a}_start", sign, f"{b}_end") for a in "ab" for b in "ab" for sign in ("<", "<=")}
    require(
        needed <= syntax.conditions(found.body) <= implied,
        "The comparisons do not come to a_start < b_end and b_start < a_end.",
    )


def _check_debugging(answer: str) -> None:
    fixed = [_PARTS["buggy"].replace("low = middle", f"low = {value}") for value in ("middle + 1", "1 + middle")]
    given, *right = (syntax.shape(syntax.function(text, "first_at_least")) for text in (answer, *fixed))
    require(given in right, "The one change has to be low = middle + 1.")


def _check_arithmetic(answer: str) -> None:
    numbers = re.findall(r"-?\d+(?:[.,]\d+)*", final(answer).rpartition("=")[2])
    right = [bool(re.fullmatch(r"430[.,]050*", number)) for number in numbers]
    hedged = re.search(r"\b(or|not)\b", final(answer))
    require(any(right) and not hedged, f"The sum is 430.05; the answer has {', '.join(numbers[:5]) or 'no number'}.")


def _check_summary(answer: str) -> None:
    said, source = words(re.sub(r"(?i)\(\d+ words\)", "", answer)), " ".join(words(_PARTS["report"]))
    require(8 <= len(said) <= 45, f"It has {len(said)} words; a summary has 8 to 45.")
    text = " ".join(said)
    facts = {"the valve": "valve", "the 640 homes": r"\b640\b|six hundred (and )?forty", "Thursday": "thursday"}
    for fact, pattern in facts.items():
        require(re.search(pattern, text), f"It leaves out {fact}.")
    require(not re.search(r"\b(tues|wednes|fri|satur|sun)day", text), "It names a day that the report does not.")
    copied = any(" ".join(said[start : start + 14]) in source for start in range(len(said) - 13))
    require(not copied, "It copies 14 words in a row.")


def _check_instructions(answer: str) -> None:
    given = lines(answer)
    require(len(given) == 4, f"Four lines were asked for; it has {len(given)}.")
    require(all(line.startswith("- ") for line in given), "A line does not start with a hyphen and a space.")
    require(answer == answer.lower() and "," not in answer, "It has a capital letter or a comma.")
    require(all(4 <= len(words(line)) <= 10 for line in given), "A line has fewer than 4 words or more than 10.")
    chained = [bool(re.search(r"\bchain\b", plain(line))) for line in given]
    require(chained == [False, False, True, False], 'The word "chain" is not in the third line alone.')


def _check_poem(answer: str) -> None:
    verses = [said for line in lines(answer) if (said := words(line))]
    initials = "".join(verse[0][0] for verse in verses).upper()
    require(initials == "WINTER", f"The lines spell {initials[:12]}, not WINTER.")
    require(all(len(verse) >= 5 for verse in verses), "A line has fewer than five words.")
    require("lighthouse" in answer.lower(), "It has no lighthouse.")
    require(len({word for verse in verses for word in verse}) >= 20, "It has fewer than 20 different words.")


def _check_turns(answer: str) -> None:
    given = set(re.findall("rope|kettle|blanket|lantern|whistle", final(answer).lower()))
    require(
        given == {"blanket", "lantern", "whistle"},
        f"The bag holds blanket, lantern and whistle; the answer has {', '.join(sorted(given)) or 'none'}.",
    )


def _check_json(answer: str) -> None:
    items = [{"sku": "HB-20", "count": 12}, {"sku": "KT-7", "count": 3}]
    wanted = {"customer": "Mara Oyelaran", "order": 5817, "paid": False, "coupon": None, "items": items}
    try:
        given = json.loads(blocks(answer)[-1])
    except ValueError:
        raise Wrong("It is not valid JSON.") from None
    require(isinstance(given, dict) and given.keys() == wanted.keys(), "It is not an object with those five keys.")
    for key, value in wanted.items():  # compare as text, since 0 == False in Python
        right = json.dumps(value, sort_keys=True)
        require(json.dumps(given[key], sort_keys=True) == right, f"{key} has to be {right}.")


def long_context(entries: int) -> Task:
    """Make a task that asks for three entries of an unsorted register: near its start, its middle and its end."""
    chance = random.Random(entries)
    lockers, codes = chance.sample(range(10_000, 100_000), entries), chance.sample(range(100_000, 1_000_000), entries)
    register = "\n".join(f"Locker {a} opens with the code {b}." for a, b in zip(lockers, codes, strict=True))
    asked = [entries * tenths // 10 for tenths in (5, 1, 9)]
    wanted = [str(codes[index]) for index in asked]
    question = f"What are the codes of the lockers {', '.join(str(lockers[index]) for index in asked)}?"

    def check(answer: str) -> None:
        given = re.findall(r"\b\d{6}\b", final(answer))
        require(given == wanted, f"The codes are {', '.join(wanted)}; the answer has {', '.join(given[:5]) or 'none'}.")

    ending = f"{_PARTS['answer_line']} only the three codes, in that order."
    return Task(LONG_CONTEXT, (f"{register}\n\n{question} {ending}",), check)


_CHECKS = {
    "reasoning": _check_reasoning,
    "writing code": _check_code,
    "debugging": _check_debugging,
    "arithmetic": _check_arithmetic,
    "summary": _check_summary,
    "following instructions": _check_instructions,
    "creative writing": _check_poem,
    "several turns": _check_turns,
    "JSON": _check_json,
}
SHORT = tuple(
    Task(name, tuple(turn.format(**_PARTS) for turn in turns), _CHECKS[name]) for name, turns in _TEXTS["turns"].items()
)
NAMES = (*(task.name for task in SHORT), LONG_CONTEXT)
