"""Read the times that options such as --since take."""

import re
from datetime import datetime, timedelta

from .errors import BadInput

_SPANS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "d": 86400}
_SPANS |= {"day": 86400, "w": 604800, "week": 604800}


def parse(option: str, text: str, now: datetime) -> float:
    """Turn a span back from now, or a time in the zone of `now`, into a timestamp."""
    text, midnight = text.strip(), now.replace(hour=0, minute=0, second=0, microsecond=0)
    span = re.fullmatch(r"-?(\d{1,9}(?:\.\d+)?) *([a-z]+?)(?:(?<=[a-z]{3})s)?(?: ago)?", text)
    if span and span[2] in _SPANS:
        return max(now.timestamp() - float(span[1]) * _SPANS[span[2]], 1)
    if named := {"now": now, "today": midnight, "yesterday": midnight - timedelta(days=1)}.get(text):
        return named.timestamp()
    try:
        given = datetime.fromisoformat(f"{now:%F} {text}" if re.match(r"\d\d:", text) else text)
        return given.replace(tzinfo=given.tzinfo or now.tzinfo).timestamp()
    except (ValueError, OverflowError):
        raise BadInput(
            f"{option} is '{text}'. Give a span such as 10m or 2h, or a time such as 14:30 or {now:%F}."
        ) from None
