"""Choose, among the errors of all logs, the one to blame."""

from collections.abc import Sequence

from ....module_utils._node.schema.json_values import Json
from . import catalogue, lines, stamps
from .scanning import Event, Scan

_CAUSE_WINDOW = 900  # seconds within which an unknown error may have caused a known fault; NCCL waits 600
_SKEW = 2  # seconds by which the stamps of one moment may differ
_CAUSES = ("fault", "exception", "death", "error", "follower")  # without times, the first is the likeliest
_FALLBACK_KINDS = ("vague", "symptom", "consequence", "doubt", "warning")
_NOTHING = dict.fromkeys(("first_error", "cause", "fix", "source", "line", "time", "signature"))


def _is_part_of_fault(event: Event, later: Sequence[Event]) -> bool:
    """Tell whether an unknown exception is part of a known fault: chained to it, or the first line of its text."""
    for following in later:
        if following.speaker != event.speaker or following.kind == "error":
            continue
        if following.kind == "fault":
            return event.leads_on or (not following.opens and following.line - event.line <= 5)
        if not event.leads_on:
            return False
        event = following
    return False


def _times(events: Sequence[Event]) -> list[float] | None:
    timed = [event.stamp for event in events if event.stamp]
    return stamps.seconds(timed) if timed and len(timed) == len(events) else None


def _in_order(events: Sequence[Event]) -> list[Event]:
    """Sort one log's events by time if all have the same style of stamp: the log may be several logs joined."""
    times = _times(events) if len({event.stamp.style for event in events if event.stamp}) == 1 else None
    return [events[index] for index in sorted(range(len(events)), key=times.__getitem__)] if times else list(events)


def _gap(one: Event, other: Event) -> float | None:
    times = _times([one, other])
    return abs(times[1] - times[0]) if times else None


def _simultaneous(one: Event, other: Event) -> bool:
    return (gap := _gap(one, other)) is not None and gap <= _SKEW


def _is_outranked_by(event: Event, later: Event) -> bool:
    """Tell whether a later event is a likelier cause than this earlier one."""
    gap = _gap(event, later)
    if event.kind == "fault":  # some, such as a changed GID table, often pass without harm
        return event.survived and later.kind in ("fault", "exception") and later.signature != event.signature
    if event.kind == "follower":
        other_log = event.source != later.source
        return other_log and later.kind in ("fault", "exception", "death") and _simultaneous(event, later)
    if gap is not None and gap > _CAUSE_WINDOW:
        return later.signature is not None or (event.kind == "error" and later.kind != "error")
    if event.kind == "exception":
        return event.source != later.source and later.kind == "fault" and gap == 0
    return later.kind in ("fault", "exception")


def _earliest(events: Sequence[Event]) -> Event:
    """Return the first event that no later one outranks. The last event always qualifies."""
    return next(
        event
        for index, event in enumerate(events)
        if not any(_is_outranked_by(event, later) for later in events[index + 1 :])
    )


def _order_across_logs(events: Sequence[Event]) -> list[Event]:
    """Order events of different logs by time. Those without a time come last, the likeliest cause first."""
    rank = [*_CAUSES, *_FALLBACK_KINDS, "hint"]
    timed = [event for event in events if event.stamp]
    ordered = sorted(zip(_times(timed) or [], timed, strict=True), key=lambda at: (at[0], rank.index(at[1].kind)))
    untimed = sorted((event for event in events if not event.stamp), key=lambda event: rank.index(event.kind))
    return [event for _, event in ordered] + untimed


def _causes(scan: Scan) -> list[Event]:
    return [
        event
        for index, event in enumerate(scan.events)
        if event.kind in _CAUSES
        and (event.signature or not event.survived)
        and not (event.kind == "exception" and _is_part_of_fault(event, scan.events[index + 1 :]))
    ]


def _repeats_fault(event: Event, fault: Event, everything: Sequence[Event]) -> bool:
    """Tell whether an unknown exception only repeats another log's fault. Clock skew can put the repeat first."""
    if (event.kind, fault.kind) != ("exception", "fault") or not _simultaneous(event, fault):
        return False
    repeated = (each for each in everything if (each.source, each.signature) == (event.source, fault.signature))
    return any(_simultaneous(event, each) for each in repeated)


def _blamed(scans: Sequence[Scan], everything: Sequence[Event]) -> Event | None:
    firsts = _order_across_logs([_earliest(_in_order(causes)) for scan in scans if (causes := _causes(scan))])
    firsts = [event for event in firsts if not any(_repeats_fault(event, other, everything) for other in firsts)]
    if firsts:
        timed = [event for event in firsts if event.stamp]
        rivals = [*([_earliest(timed)] if timed else []), *firsts[len(timed) :]]
        return min(rivals, key=lambda event: _CAUSES.index(event.kind))
    for kind in _FALLBACK_KINDS:
        for event in everything:
            if event.kind == kind and (event.signature or not event.survived):
                return event
    return next((event for event in everything if event.kind == "exception"), None)


def _described(event: Event) -> Json:
    cause, fix = catalogue.advice(event.signature) if event.signature else catalogue.general_advice(event.kind)
    return {
        "first_error": event.text,
        "cause": cause,
        "fix": fix,
        "source": lines.printable(event.source),
        "line": event.line,
        "time": str(event.stamp) if event.stamp else None,
        "signature": event.signature,
    }


def conclude(scans: Sequence[Scan]) -> Json:
    """Return the verdict on these logs, with the keys that docs/reference/diagnostics.md lists."""
    everything = _order_across_logs([event for scan in scans for event in scan.events])
    blamed = _blamed(scans, everything)
    others: dict[str, Json] = {}
    for event in everything:
        if event.signature and event.signature != (blamed.signature if blamed else None):
            others.setdefault(event.signature, _described(event))
    if not blamed:
        return {"known": False, "status": "clean", **_NOTHING, "earlier": None, "others": list(others.values())}
    unknown = (event for event in everything[: everything.index(blamed)] if event.kind in ("exception", "death"))
    earlier = next((_described(event) for event in unknown), None)
    status = blamed.kind if blamed.kind in ("warning", "consequence") else "known" if blamed.signature else "unknown"
    return {
        "known": blamed.signature is not None,
        "status": status,
        **_described(blamed),
        "earlier": earlier,
        "others": list(others.values()),
    }
