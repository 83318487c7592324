"""The ten tasks: what is asked, and the check, which raises Wrong. Raise SUITE when either changes."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from . import syntax
from .answers import Wrong, blocks, final, lines, plain, require, words

SUITE = 1
LONG_CONTEXT = "long context"
_END = 'End with a line that starts with "Answer:" and gives'


@dataclass(frozen=True)
class Task:
    name: str
    turns: tuple[str, ...]
    check: Callable[[str], None]  # of the last answer


_REASONING = f"""\
Five parcels came to a shop, one on each day from Monday to Friday: an anchor, a barrel, a compass, a drum and an easel.
The drum came exactly two days after the barrel. The compass came neither first nor last. The easel came on the day
before the anchor. The anchor did not come on Friday. In what order did they come?
{_END} only the five parcels, from Monday to Friday."""


def _reasoning(answer: str) -> None:
    order = ["easel", "anchor", "barrel", "compass", "drum"]
    given = re.findall("|".join(order), final(answer).lower())
    require(given == order, f"The order is {', '.join(order)}; the answer has {', '.join(given[:9]) or 'none'}.")


_CODE = """\
Write a Python function overlaps(a_start, a_end, b_start, b_end) that returns whether two bookings of a room share any
time. Each booking starts before it ends, and one may start at the very moment at which the other ends without sharing
time. Its body must be one return statement that uses only the parameters, comparisons, and, or, not, min and max.
Reply with the code only."""


def _code(answer: str) -> None:
    found = syntax.function(answer, "overlaps")
    names = [parameter.arg for parameter in found.args.args]
    require(names == ["a_start", "a_end", "b_start", "b_end"], "The function has other parameters.")
    needed = {("a_start", "<", "b_end"), ("b_start", "<", "a_end")}
    implied = {(f"{a}_start", sign, f"{b}_end") for a in "ab" for b in "ab" for sign in ("<", "<=")}
    require(
        needed <= syntax.conditions(found.body) <= implied,
        "The comparisons do not come to a_start < b_end and b_start < a_end.",
    )


_BUGGY = """\
def first_at_least(items, wanted):
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < wanted:
            low = middle
        else:
            high = middle
    return low
"""
_DEBUGGING = f"""\
This function should return the index of the first item of a sorted list that is at least `wanted`, or the list's
length if there is none. For some inputs it never returns.

```python
{_BUGGY}```

Mend it by changing exactly one line. Reply with the whole mended function and nothing else."""


def _debugging(answer: str) -> None:
    mended = [_BUGGY.replace("low = middle", f"low = {value}") for value in ("middle + 1", "1 + middle")]
    given, *right = (syntax.shape(syntax.function(text, "first_at_least")) for text in (answer, *mended))
    require(given in right, "The one change has to be low = middle + 1.")


_ARITHMETIC = f"""\
A workshop buys 37 crates of 48 bolts each and throws away 129 bent bolts. It packs the others in bags of 9 and sells
every bag for 2.35 dollars. How many dollars does it take in? {_END} only that number."""


def _arithmetic(answer: str) -> None:
    numbers = re.findall(r"-?\d+(?:[.,]\d+)*", final(answer).rpartition("=")[2])
    right = [bool(re.fullmatch(r"430[.,]050*", number)) for number in numbers]
    hedged = re.search(r"\b(or|not)\b", final(answer))
    require(any(right) and not hedged, f"The sum is 430.05; the answer has {', '.join(numbers[:5]) or 'no number'}.")


_REPORT = """\
Early on Monday the pumping station at Ellerby stopped, and by breakfast 640 homes on the east bank had no water.
Neighbours first blamed the roadworks in Mill Lane, but engineers found that a valve had frozen and split during the
night. The school stayed open and served cold lunches, and the football club lent its car park to three tankers. A
spare part had to come from abroad, which took longer than the council had hoped. Supply was restored on Thursday. The
mayor thanked the volunteers who had carried bottles to older residents, and promised to have the station insulated."""
_SUMMARY = f"""\
Summarise this report in your own words, in one or two sentences of at most 45 words in all. Say what the cause was,
how many homes were affected, and on which day the trouble ended. Reply with the summary only.

{_REPORT}"""


def _summary(answer: str) -> None:
    said, source = words(re.sub(r"(?i)\(\d+ words\)", "", answer)), " ".join(words(_REPORT))
    require(8 <= len(said) <= 45, f"It has {len(said)} words; a summary has 8 to 45.")
    text = " ".join(said)
    facts = {"the valve": "valve", "the 640 homes": r"\b640\b|six hundred (and )?forty", "Thursday": "thursday"}
    for fact, pattern in facts.items():
        require(re.search(pattern, text), f"It leaves out {fact}.")
    require(not re.search(r"\b(tues|wednes|fri|satur|sun)day", text), "It names a day that the report does not.")
    copied = any(" ".join(said[start : start + 14]) in source for start in range(len(said) - 13))
    require(not copied, "It copies 14 words in a row.")


_INSTRUCTIONS = """\
Give advice on looking after a bicycle. Follow all of these rules:
1. Write exactly four lines and nothing else.
2. Start each line with a hyphen and a space.
3. Use no capital letters and no commas.
4. Give each line 4 to 10 words.
5. Use the word "chain" in the third line and in no other."""


def _instructions(answer: str) -> None:
    given = lines(answer)
    require(len(given) == 4, f"Four lines were asked for; it has {len(given)}.")
    require(all(line.startswith("- ") for line in given), "A line does not start with a hyphen and a space.")
    require(answer == answer.lower() and "," not in answer, "It has a capital letter or a comma.")
    require(all(4 <= len(words(line)) <= 10 for line in given), "A line has fewer than 4 words or more than 10.")
    chained = [bool(re.search(r"\bchain\b", plain(line))) for line in given]
    require(chained == [False, False, True, False], 'The word "chain" is not in the third line alone.')


_POEM = """\
Write a poem of six lines about a lighthouse, and use the word "lighthouse" in it. The first letters of the lines must
spell WINTER. Give each line at least five words. Reply with the poem only, without a title."""


def _poem(answer: str) -> None:
    verses = [said for line in lines(answer) if (said := words(line))]
    initials = "".join(verse[0][0] for verse in verses).upper()
    require(initials == "WINTER", f"The lines spell {initials[:12]}, not WINTER.")
    require(all(len(verse) >= 5 for verse in verses), "A line has fewer than five words.")
    require("lighthouse" in answer.lower(), "It has no lighthouse.")
    require(len({word for verse in verses for word in verse}) >= 20, "It has fewer than 20 different words.")


_TURNS = (
    "I am packing for a walk. My bag holds a rope, a kettle and a blanket. Just say OK.",
    "I take out the second thing that I named, and put in a lantern and a whistle. Just say OK.",
    f"I give away the very first thing that I named. What is in my bag now? {_END} only those things.",
)


def _turns(answer: str) -> None:
    given = set(re.findall("rope|kettle|blanket|lantern|whistle", final(answer).lower()))
    require(
        given == {"blanket", "lantern", "whistle"},
        f"The bag holds blanket, lantern and whistle; the answer has {', '.join(sorted(given)) or 'none'}.",
    )


_JSON = """\
Turn this note into one JSON object and reply with nothing else. Its keys are "customer" (a string), "order" (an
integer), "paid" (a boolean), "coupon" (a string, or null if there is none) and "items" (a list, in the note's order,
of objects with "sku", a string, and "count", an integer).

Order 5817 is for Mara Oyelaran, who has not paid and has no coupon. She wants a dozen of HB-20 and three of KT-7."""


def _json(answer: str) -> None:
    items = [{"sku": "HB-20", "count": 12}, {"sku": "KT-7", "count": 3}]
    wanted = {"customer": "Mara Oyelaran", "order": 5817, "paid": False, "coupon": None, "items": items}
    try:
        given = json.loads(blocks(answer)[-1])
    except ValueError:
        raise Wrong("It is not valid JSON.") from None
    require(isinstance(given, dict) and given.keys() == wanted.keys(), "It is not an object with those five keys.")
    for key, value in wanted.items():  # as text, since to Python 0 is False
        right = json.dumps(value, sort_keys=True)
        require(json.dumps(given[key], sort_keys=True) == right, f"{key} has to be {right}.")


def long_context(entries: int) -> Task:
    """A register in no order, of which three entries are asked for: near its start, its middle and its end."""
    chance = random.Random(entries)
    lockers, codes = chance.sample(range(10_000, 100_000), entries), chance.sample(range(100_000, 1_000_000), entries)
    register = "\n".join(f"Locker {a} opens with the code {b}." for a, b in zip(lockers, codes, strict=True))
    asked = [entries * tenths // 10 for tenths in (5, 1, 9)]
    wanted = [str(codes[index]) for index in asked]
    question = f"What are the codes of the lockers {', '.join(str(lockers[index]) for index in asked)}?"

    def check(answer: str) -> None:
        given = re.findall(r"\b\d{6}\b", final(answer))
        require(given == wanted, f"The codes are {', '.join(wanted)}; the answer has {', '.join(given[:5]) or 'none'}.")

    return Task(LONG_CONTEXT, (f"{register}\n\n{question} {_END} only the three codes, in that order.",), check)


SHORT = (
    Task("reasoning", (_REASONING,), _reasoning),
    Task("writing code", (_CODE,), _code),
    Task("debugging", (_DEBUGGING,), _debugging),
    Task("arithmetic", (_ARITHMETIC,), _arithmetic),
    Task("summary", (_SUMMARY,), _summary),
    Task("following instructions", (_INSTRUCTIONS,), _instructions),
    Task("creative writing", (_POEM,), _poem),
    Task("several turns", _TURNS, _turns),
    Task("JSON", (_JSON,), _json),
)
NAMES = (*(task.name for task in SHORT), LONG_CONTEXT)
