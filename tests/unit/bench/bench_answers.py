"""Answers to the nine short tasks, model-labelled. The first right one is what the stand-in server says."""

import json

HEAD = "def overlaps(a_start, a_end, b_start, b_end):\n    "
SEARCH = """def first_at_least(items, wanted):
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low"""
SUMMARY = "A frozen valve at Ellerby left 640 homes without water from Monday until Thursday."
ADVICE = (
    "- keep the tyres well pumped\n- check the brakes every week\n- oil the chain after rain\n- store it somewhere dry"
)
POEM = """Waves climb the rocks at dusk
In salt and wind the lighthouse stands
Night leans against its patient glass
The keeper counts each passing sail
Every beam a promise thrown
Returning boats find home again"""
ITEMS = [{"sku": "HB-20", "count": 12}, {"sku": "KT-7", "count": 3}]
ORDER = {"customer": "Mara Oyelaran", "order": 5817, "paid": False, "coupon": None, "items": ITEMS}

RIGHT = {
    "reasoning": [
        "The barrel cannot be first.\nAnswer: easel, anchor, barrel, compass, drum",
        "**Answer:**\n\n1. Easel\n2. Anchor\n3. Barrel\n4. Compass\n5. Drum\n\nI hope this answer is clear.",
        "The drum is last.\nEasel -> Anchor -> Barrel -> Compass -> Drum",
    ],
    "writing code": [
        f"```python\n{HEAD}return a_start < b_end and b_start < a_end\n```",
        f"{HEAD}return not (a_end <= b_start or a_start >= b_end)",
        f'Here:\r\n```py\r\n{HEAD}"""Doc."""\r\n    return max(a_start, b_start) < min(a_end, b_end)  # ok\r\n```',
        f"{HEAD}if a_end <= b_start or b_end <= a_start:\n        return False\n    return True",
        "def overlaps(a_start: int, a_end: int, b_start, b_end) -> bool: return b_end > a_start and a_end > b_start",
    ],
    "debugging": [f"```python\n{SEARCH}\n```", SEARCH.replace("middle + 1", "1+middle  # mended")],
    "arithmetic": [
        "1647 / 9 = 183\nAnswer: 430.05",
        "**Answer**: $430.05.",
        "Answer: 183 * 2.35 = 430,05 dollars",
        "So:\n$$\n\\boxed{430.05}\n$$",
    ],
    "summary": [SUMMARY, "**Summary:** Water came back to 640 homes on Thursday. A split valve was to blame."],
    "following instructions": [ADVICE, ADVICE.replace("\n", ".  \r\n")],
    "creative writing": [POEM, "\n\n".join(f"**{line[0]}**{line[1:]}," for line in POEM.splitlines())],
    "several turns": [
        "Answer: blanket, lantern, whistle",
        "The rope and kettle are gone.\nAnswer: a Whistle, a Lantern and a Blanket.",
    ],
    "JSON": [json.dumps(ORDER), f"```json\n{json.dumps(ORDER, indent=2, sort_keys=True)}\n```"],
}
WRONG = {
    "reasoning": [
        "Answer: barrel, compass, drum, easel, anchor",
        "Maybe easel, anchor, barrel, compass, drum.\nAnswer: I cannot tell",
    ],
    "writing code": [
        f"{HEAD}return a_start <= b_end and b_start <= a_end",
        f"{HEAD}return a_start < b_end or b_start < a_end",
        f"{HEAD}return a_start < b_start < a_end",
        f"{HEAD}return min(a_start, b_start) < max(a_end, b_end)",
        f"{HEAD}return a_start < b_end and b_start < a_end and a_start < b_start",
        f"{HEAD}return True  # a_start < b_end and b_start < a_end",
        f"{HEAD}return a_start < b_end and",
        f"{HEAD}return {'(' * 900}",
        "def overlaps(a_end, a_start, b_start, b_end): return a_start < b_end and b_start < a_end",
    ],
    "debugging": [
        SEARCH.replace(" + 1", ""),
        SEARCH.replace(" + 1", "  # low = middle + 1"),
        SEARCH.replace("high = middle", "high = middle - 1"),
    ],
    "arithmetic": ["Answer: 1430.05", "Answer: 430.05 or 431", "430.05 is too low.\nAnswer: 432", "Answer: -430.05"],
    "summary": [
        SUMMARY.replace("640", "1640"),
        SUMMARY.replace("frozen valve", "road crew"),
        SUMMARY.replace("Thursday", "Thursday or Friday"),
        SUMMARY * 4,
        "valve 640 Thursday",
    ],
    "following instructions": [
        f"Sure:\n{ADVICE}",
        ADVICE.replace("keep", "Keep"),
        ADVICE.replace("brakes", "chain"),
        ADVICE.replace("well", "well,"),
        ADVICE.replace("- ", "* "),
        ADVICE.replace("it somewhere ", ""),
    ],
    "creative writing": [
        POEM.replace("Night", "Dark"),
        POEM.replace("lighthouse", "tower"),
        "\n".join(f"{letter} lighthouse la la la" for letter in "WINTER"),
    ],
    "several turns": ["Answer: rope, blanket, lantern, whistle", "Answer: lantern, whistle"],
    "JSON": [
        json.dumps({**ORDER, "paid": 0}),
        json.dumps({**ORDER, "order": "5817"}),
        json.dumps({**ORDER, "note": ""}),
        json.dumps([ORDER]),
        repr(ORDER),
    ],
}
