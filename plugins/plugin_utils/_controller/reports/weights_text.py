"""Format the report of `gb10 weights` as text."""

from collections.abc import Sequence

from ....module_utils._node.base.store import human
from ....module_utils._node.schema.json_values import Json
from ..config.findings import join_truncated

_HEADINGS = ("MODEL", "REVISION", "SIZE", "NODES", "KEPT BECAUSE")


def _revision(weights: Json) -> str:
    return (weights["revision"] or "-")[:12]


def _name(weights: Json) -> str:
    """Return a model's name. An imported model is named after the owner's folder, but only our copy is deleted."""
    model: str = weights["model"]
    return f"our copy of {model}" if model.startswith("/") else model


def _row(weights: Json) -> tuple[str, ...]:
    nodes = ", ".join(name + " (incomplete)" * (name in weights["incomplete_on"]) for name in weights["nodes"])
    why = "; ".join(weights["kept_because"]) or "unused"
    return _name(weights), _revision(weights), human(weights["bytes"]), nodes, why


def names(listed: Sequence[Json]) -> str:
    return ", ".join(_name(each) + f" at {_revision(each)}" * bool(each["revision"]) for each in listed)


def _freed_space(report: Json) -> str:
    return ", ".join(f"{human(size)} on {name}" for name, size in report["frees"].items())


def _other_files(report: Json) -> list[str]:
    found = report["other_files"].items()
    return [f"Not ours, and left alone on {name}: {join_truncated(paths)}" for name, paths in found if paths]


def listing(report: Json, pruning: bool) -> str:
    rows = [_HEADINGS, *map(_row, report["weights"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] if rows[1:] else ["There are no weights."]
    lines += ["", *(f"Store: {place}" for place in dict.fromkeys(report["stores"].values()))]
    lines += _other_files(report)
    lines += [f"{name}: {problem}" for name, problem in report["problems"].items()]
    if report["problems"]:
        lines += ["Nothing was deleted."] * pruning
    elif all(each["in_use"] for each in report["weights"]):
        lines += ["Nothing is unused."] * pruning
    else:
        lines.append(f"{'Pruning' if pruning else '`gb10 weights --prune`'} would free {_freed_space(report)}.")
    return "\n".join(lines)


def outcome(report: Json) -> str:
    if not report["pruned"]:
        return "Nothing was deleted, since all of it has come into use meanwhile."
    return "\n".join([f"Deleted {names(report['pruned'])}, which freed {_freed_space(report)}.", *_other_files(report)])
