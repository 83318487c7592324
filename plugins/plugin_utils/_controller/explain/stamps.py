"""Parse and compare the timestamps in logs, many of which lack a year or a time zone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_CLOCK = r"(?P<clock>\d\d:\d\d:\d\d(?:[.,]\d+)?)"
_ANY_YEAR = "2000"  # it has a 29 February
_STYLES = {
    "iso": rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T ]{_CLOCK}(?P<zone>Z| UTC| ?[+-]\d\d:?\d\d)?",
    "unix": r"^\[?(?P<unix>\d{10}(?:\.\d+)?)\b",
    "syslog": rf"\b(?P<name>{_MONTHS}) +(?P<day>\d\d?) {_CLOCK}(?: (?P<year>20\d\d)\])?",
    "vllm": rf"(?<![\d-])(?P<month>\d\d)-(?P<day>\d\d) {_CLOCK}",
    "glog": rf"\b[IWEF](?P<year>\d{{4}})?(?P<month>[01]\d)(?P<day>\d\d) {_CLOCK}",
}
_PATTERNS = {style: re.compile(pattern, re.ASCII) for style, pattern in _STYLES.items()}


@dataclass(frozen=True)
class Stamp:
    at: datetime
    style: str
    has_year: bool

    def __str__(self) -> str:
        """Return the time in ISO 8601, which writes a date without a year as --12-25."""
        return self.at.isoformat() if self.has_year else f"-{self.at.isoformat()[4:]}"


def _stamp(style: str, parts: dict[str, str]) -> Stamp:
    if style == "unix":
        return Stamp(datetime.fromtimestamp(float(parts["unix"]), UTC), style, True)
    month = parts.get("month") or _MONTHS.split("|").index(parts["name"]) + 1
    zone = (parts.get("zone") or "").strip().replace("UTC", "Z")
    text = f"{parts.get('year') or _ANY_YEAR}-{month:0>2}-{parts['day']:0>2}T{parts['clock']}{zone}"
    return Stamp(datetime.fromisoformat(text), style, bool(parts.get("year")))


def read(prefix: str) -> Stamp | None:
    """Return a line's first timestamp: the journal's or Docker's, which is on every line and is more exact."""
    matches = [(found.start(), style, found) for style, rx in _PATTERNS.items() if (found := rx.search(prefix))]
    for _, style, found in sorted(matches):
        try:
            return _stamp(style, found.groupdict())
        except ValueError:
            continue
    return None


def seconds(stamps: Sequence[Stamp]) -> list[float]:
    """Convert stamps to comparable seconds. Zones count only if all have one; a missing year is the nearest one."""
    if all(stamp.at.tzinfo for stamp in stamps):
        return [stamp.at.timestamp() for stamp in stamps]
    anchor = next((stamp for stamp in stamps if stamp.has_year), stamps[0]).at.replace(tzinfo=None)

    def offset(stamp: Stamp) -> float:
        at = stamp.at.replace(tzinfo=None)
        if stamp.has_year:
            return (at - anchor).total_seconds()
        into_month = at - datetime(at.year, at.month, 1)
        years = (year for year in range(anchor.year - 1, anchor.year + 2) if 1 <= year <= 9999)
        return min(((datetime(year, at.month, 1) - anchor + into_month).total_seconds() for year in years), key=abs)

    return [offset(stamp) for stamp in stamps]
