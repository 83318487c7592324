"""Compare an item across the nodes, find the nodes that differ, and render such items as a table."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from ....module_utils._node.schema.json_values import Json

UNKNOWN = "unknown"
_CELL = 34


def row(item: str, values: Mapping[str, str], expected: str | None = None) -> Json | None:
    """Return an item's row, or None if no value differs. Without `expected`, nodes outside the majority are odd."""
    counts = Counter(values.values())
    if not values or (len(counts) == 1 and expected in (None, *counts)):
        return None
    usual, votes = counts.most_common(1)[0]
    norm = expected if expected is not None else usual if 2 * votes > len(values) else None
    odd = [name for name, value in values.items() if norm is not None and value != norm]
    return {"item": item, "values": dict(values), "expected": expected, "odd": odd}


def sentence(found: Json) -> str:
    by_value: dict[str, list[str]] = {}
    for name, value in found["values"].items():
        by_value.setdefault(value, []).append(name)
    listing = "; ".join(f"{value} on {', '.join(names)}" for value, names in by_value.items())
    expected = f"; expected {found['expected']}" if found["expected"] is not None else ""
    return f"{found['item']}{'' if found['odd'] else ' differs between the nodes'}: {listing}{expected}."


def render(names: Sequence[str], rows: Sequence[Json]) -> str:
    grid = [["item", *names, "expected", "odd node out"]]
    for each in rows:
        values = [each["values"].get(name, "-") for name in names]
        verdict = UNKNOWN if each["status"] == UNKNOWN else ", ".join(each["odd"]) or "they differ"
        grid.append([each["item"], *values, each["expected"] or "-", verdict])
    wrapped = [[textwrap.wrap(cell, _CELL, break_on_hyphens=False) or [""] for cell in line] for line in grid]
    widths = [max(len(part) for cell in column for part in cell) for column in zip(*wrapped, strict=True)]
    lines = []
    for cells in wrapped:
        for depth in range(max(map(len, cells))):
            parts = ("".join(cell[depth : depth + 1]).ljust(width) for cell, width in zip(cells, widths, strict=True))
            lines.append("  ".join(parts).rstrip())
    return "\n".join(lines)
