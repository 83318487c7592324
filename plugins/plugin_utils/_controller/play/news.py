"""Report a run's events: as a line for people, or as a JSON record if `gb10` has started the run."""

import json
import os
from typing import Literal

from ansible.utils.display import Display

# `gb10` sets this variable to a new random word for each run. A record starts with it, so no other text passes as one.
MARK_VARIABLE = "GB10_RECORD_MARK"
Kind = Literal["phase", "progress", "engine_log", "step_failed", "stopped_waiting", "note", "conclusion"]


def tell(kind: Kind, line: str = "", node: str = "", detail: str = "", color: str | None = None) -> None:
    """Print `line`, or emit the record that holds it. Ansible's log file gets the line in both cases."""
    mark = os.environ.get(MARK_VARIABLE)
    if line:
        Display().display(line, color=color, log_only=bool(mark))
    if mark:
        record = {"kind": kind, "line": line, "node": node, "detail": detail}
        Display().display(mark + json.dumps(record), screen_only=True)
