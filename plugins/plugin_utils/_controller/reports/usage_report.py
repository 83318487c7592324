"""Sum the gateways' counts, and render them as a table or as CSV. Pure."""

import csv
import io
from collections.abc import Iterable, Sequence

from ....module_utils._node.gateway import usage
from ....module_utils._node.schema.json_values import Json

GROUPS = ("day", "key", "model")


def summed(rows: Iterable[Sequence[object]], by: Sequence[str]) -> list[Json]:
    """Return the counts for each combination of the fields in `by`. A row may be given by several nodes."""
    sums: dict[tuple[str, ...], Json] = {}
    for row in usage.latest(rows):
        labels = {name: getattr(row, name) for name in by}
        entry = sums.setdefault(tuple(labels.values()), labels | dict.fromkeys(usage.COUNTS, 0))
        entry |= {name: entry[name] + getattr(row, name) for name in usage.COUNTS}
    return [sums[labels] for labels in sorted(sums)]


def total(entries: Sequence[Json]) -> Json:
    return {name: sum(entry[name] for entry in entries) for name in usage.COUNTS}


def table(entries: Sequence[Json], by: Sequence[str]) -> str:
    lines = [[*(name.title() for name in by), "Requests", "Prompt", "Of it cached", "Generated"]]
    for entry in [*entries, *[{by[0]: "Total"} | total(entries)] * (len(entries) > 1)]:
        lines.append([*(entry.get(name, "") for name in by), *(f"{entry[name]:,}" for name in usage.COUNTS)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{'<' if place < len(by) else '>'}{widths[place]}}" for place, cell in enumerate(line))
        for line in lines
    )


def as_csv(entries: Sequence[Json], by: Sequence[str]) -> str:
    """Return CSV in which no name can be taken for a formula by a spreadsheet."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*by, *usage.COUNTS])
    for entry in entries:
        writer.writerow("'" * str(cell).startswith((*"=+-@\t\r",)) + str(cell) for cell in entry.values())
    return text.getvalue()
