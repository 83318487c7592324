"""Decide whether a log line is an error, and of which kind, given the lines around it."""

import re
from collections.abc import Iterator
from itertools import islice

from . import catalogue
from .catalogue import Sign
from .lines import Line, parse
from .stamps import Stamp

REACH = 200  # lines before and after that a judgement may read
_NEAR = 60
_MAX_CHARS = 2000  # characters of a line that are searched
_FRAME = re.compile(r'File "[^"]*", line \d+')
_CODE = re.compile(r"raise |assert |except[ :]|(el)?if .*:$|return |logger\.\w+\(|print\(|# |\d+ +\| ")
_STRING = re.compile(r"""[rf]?["'](?!\w+": )""")
RAISED = r"(?:[\w<>]+\.)*_?[A-Z]\w*(?:: |:?$)"  # how Python names an exception, whatever its class
_RAISED = re.compile(RAISED)
_CHAIN = ("During handling of the above", "The above exception was")
_REFUSED = re.compile(r'HTTP/[\d.]+" 4\d\d')
_ANSWERED = re.compile(r'"POST .* HTTP/[\d.]+" \d')


class Window:
    """Consecutive lines, each parsed when it is first asked for."""

    def __init__(self, raw: list[bytes]) -> None:
        self.raw = raw
        self._parsed: dict[int, Line] = {}

    def __getitem__(self, index: int) -> Line:
        if index not in self._parsed:
            self._parsed[index] = parse(self.raw[index])
        return self._parsed[index]

    def before(self, index: int, count: int = REACH) -> Iterator[Line]:
        return (self[other] for other in range(index - 1, max(index - count, 0) - 1, -1))

    def after(self, index: int, count: int = REACH) -> Iterator[Line]:
        return (self[other] for other in range(index + 1, min(index + count + 1, len(self.raw))))

    def own(self, index: int, lines: Iterator[Line]) -> Iterator[Line]:
        """Yield those of `lines` that come from the same process as the line at `index`."""
        return (line for line in lines if line.speaker == self[index].speaker and line.message)

    def near(self, index: int, pattern: re.Pattern[str]) -> bool:
        around = self.raw[max(0, index - _NEAR) : index + _NEAR + 1]
        return any(pattern.search(raw[:_MAX_CHARS].decode(errors="replace")) for raw in around)

    def stamp(self, index: int) -> Stamp | None:
        """Return a line's time, or else the last time before it."""
        return next(filter(None, (line.stamp for line in self.before(index + 1))), None)


def _has_wording(group: str, line: Line) -> bool:
    return bool(catalogue.wording(group).search(line.message[:_MAX_CHARS]))


def _lines_up_to_frame(window: Window, index: int) -> list[Line]:
    """Return the process's lines from this one up to the frame of a traceback; none if there is no frame."""
    above = list(islice(window.own(index, window.before(index, 40)), 12))
    return above[: next((count for count, line in enumerate(above, 1) if _FRAME.match(line.message)), 0)]


def ends_traceback(window: Window, index: int) -> bool:
    line = window[index]
    if not _RAISED.match(line.message) or not (above := _lines_up_to_frame(window, index)):
        return False
    *source, frame = above
    if line.indent != frame.indent:
        return line.indent < frame.indent and all(each.indent > frame.indent for each in source)
    # A pasted traceback may have lost its indentation.
    return len(source) < 3 and not any(_RAISED.match(each.message) for each in source)


def failed_source(window: Window, index: int) -> str:
    """Return the source line of an exception that has no message, such as a bare assertion."""
    is_bare = " " not in window[index].message and ends_traceback(window, index)
    return "".join(line.message for line in _lines_up_to_frame(window, index)[-2:-1]) if is_bare else ""


def _quoted_source(window: Window, index: int) -> bool:
    line = window[index]
    if _CODE.match(line.message) or _FRAME.match(line.message) or (line.indent and _STRING.match(line.message)):
        return True
    if not (above := _lines_up_to_frame(window, index)):
        return False
    *source, frame = above
    if not source and line.indent == frame.indent:
        return not _has_wording("exception", line) and not ends_traceback(window, index)
    return all(each.indent > frame.indent for each in (line, *source))


def _is_cut_short(window: Window, index: int) -> bool:
    """Tell whether the line is the last frame of a traceback whose end was not copied."""
    line = window[index]
    later = list(islice(window.own(index, window.after(index)), 12))
    return bool(_FRAME.match(line.message)) and len(later) < 12 and all(each.indent > line.indent for each in later)


def _ends_harmless_traceback(window: Window, index: int) -> bool:
    """Tell whether the line ends a traceback, or a chain of them, logged as a warning or for a bad request."""
    inside = False
    for count, line in enumerate(window.own(index, window.before(index))):
        text = line.message
        if text.startswith("Traceback"):
            inside = True
        elif text.startswith(_CHAIN):
            inside = False
        elif inside:
            return _has_wording("harmless", line) or (line.level == "warning" and _has_wording("excuse", line))
        elif count == 0 and not (line.indent > window[index].indent or _FRAME.match(text)):
            return False
    return False


def _refused_request(window: Window, index: int) -> bool:
    if not any(b'" 4' in raw for raw in window.raw[index : index + 12]):
        return False
    for line in window.after(index, 12):
        if _has_wording("consequence", line) or _has_wording("death", line):
            return False
        if _ANSWERED.search(line.message[:_MAX_CHARS]):
            return bool(_REFUSED.search(line.message)) and line.speaker == window[index].speaker
    return False


def _stopping(window: Window, index: int) -> bool:
    marks = (line for line in window.before(index, _NEAR) if _has_wording("stop", line) or _has_wording("start", line))
    return any(_has_wording("stop", line) for line in islice(marks, 1))


def leads_on(window: Window, index: int) -> bool:
    """Tell whether Python chained another exception to this one."""
    for line in islice(window.own(index, window.after(index, 40)), 8):
        if line.message.startswith((*_CHAIN, "Traceback")):
            return line.message.startswith(_CHAIN)
    return False


def _meets_then_condition(window: Window, index: int, sign: Sign) -> bool:
    """Tell whether the log ends here, or one of the next three lines matches the sign's `then`."""
    later = [line.message for line in islice(filter(lambda line: line.message, window.after(index)), 3)]
    last = all(_has_wording("aside", window[other]) for other in range(index + 1, len(window.raw)))
    return last or any(sign.then and sign.then.search(message[:_MAX_CHARS]) for message in later)


def _signs(window: Window, index: int) -> Iterator[Sign]:
    message = window[index].message
    lower = message.lower()
    for sign in [sign for sign in catalogue.signs() if sign.text in lower]:
        at = lower.find(sign.text)
        if not sign.fits(message[max(0, at - _MAX_CHARS) : at + _MAX_CHARS]):
            continue
        if sign.near and not window.near(index, sign.near):
            continue
        if sign.then and not _meets_then_condition(window, index, sign):
            continue
        if not (sign.unless_near and window.near(index, sign.unless_near)):
            yield sign


def _known(window: Window, index: int, sign: Sign) -> str | None:
    line = window[index]
    if _has_wording("quotation", line):
        return None
    if sign.kind in ("warning", "hint") or _has_wording("vital", line):
        return sign.kind
    if line.level == "info" or _has_wording("optional", line) or _ends_harmless_traceback(window, index):
        return None
    if line.level == "warning":
        return None if any(_has_wording("optional", other) for other in _warning_above(window, index)) else "warning"
    return sign.kind


def _warning_above(window: Window, index: int) -> Iterator[Line]:
    """Yield the earlier lines of a warning that vLLM wrote over several lines, each with the same prefix."""
    return (line for line in window.before(index) if line.prefix[-24:] == window[index].prefix[-24:])


def _unknown(window: Window, index: int) -> str | None:
    line = window[index]
    if (
        line.level == "info"
        or _has_wording("harmless", line)
        or _has_wording("optional", line)
        or _has_wording("quotation", line)
    ):
        return None
    groups = ("death",) if line.level == "warning" else ("death", "consequence", "vague", "exception", "error")
    kind = next((group for group in groups if _has_wording(group, line)), None)
    if kind in (None, "error") and line.level != "warning" and ends_traceback(window, index):
        kind = "exception"
    if not kind and not line.prefix and not line.level and _has_wording("doubt", line):
        kind = "doubt"
    if not kind and line.level == "error" and line.message and not line.indent and not line.message.startswith(_CHAIN):
        previous = next(window.own(index, window.before(index, 10)), None)
        if previous and previous.prefix == line.prefix and "[" in line.prefix:  # one record over several lines
            return None
        kind = "error"
    if kind == "error" and any(n.message.startswith("Traceback") for n in window.own(index, window.after(index, 4))):
        kind = "vague"
    if not kind or _ends_harmless_traceback(window, index):
        return None
    if kind in ("death", "consequence", "vague", "error", "doubt") and _stopping(window, index):
        return None
    return None if kind in ("exception", "error", "vague") and _refused_request(window, index) else kind


def judge(window: Window, index: int) -> tuple[str, Sign | None] | None:
    """Return the line's kind and its sign, or None if the line is not an error."""
    for sign in _signs(window, index):
        if (kind := _known(window, index, sign)) and not _quoted_source(window, index):
            return kind, sign
    if _is_cut_short(window, index) and window[index].level in ("", "error"):
        return "doubt", None
    kind = _unknown(window, index)
    return (kind, None) if kind and not _quoted_source(window, index) else None
