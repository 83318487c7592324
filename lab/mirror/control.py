"""Starting, slowing and observing a lab's mirror, all through files in the lab's folder."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import processes
from lab.host import LabError, wait_until, write_atomically
from lab.layout import MIRROR_URL, Layout


@dataclass(frozen=True)
class Request:
    """One line of the log. `bytes` counts the part of the body that was really sent."""

    time: float
    seconds: float
    client: str
    method: str
    path: str
    status: int
    bytes: int


class Mirror:
    """A handle on one lab's mirror."""

    url = MIRROR_URL

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.hub = layout.folder / "hub"
        self.files = layout.folder / "files"
        self.wheels = layout.folder / "wheels"
        self.registry = layout.folder / "registry"
        self.content_file = layout.folder / "mirror-content.json"
        self.control_file = layout.folder / "mirror-control.json"
        self.log_file = layout.folder / "mirror-requests.jsonl"

    def start(
        self, wheel_dirs: Sequence[Path], models: Mapping[str, Path], files: Mapping[str, Path], debian: str
    ) -> None:
        """Serve this content, and whatever is dropped into the lab's own folders."""
        for folder in (self.hub, self.files, self.wheels):
            folder.mkdir()
        content = {"wheel_dirs": list(wheel_dirs), "models": dict(models), "files": dict(files), "debian": debian}
        self.content_file.write_text(json.dumps(content, default=str))
        self.resume()

    def resume(self) -> None:
        """Serve what `start` was given, with an empty log."""
        self.log_file.unlink(missing_ok=True)
        output = self._layout.folder / "mirror.log"
        processes.start_daemon(self._layout.cgroup("mirror"), output, "lab.mirror", self._layout.name)
        # The server makes its log once it listens.
        if not wait_until(self.log_file.exists, 60):
            raise LabError(f"the mirror did not start:\n{output.read_text()[-2000:]}")

    def requests(self, pattern: str = "") -> list[Request]:
        """Return the finished requests whose path contains the regular expression."""
        complete_lines = self.log_file.read_text().split("\n")[:-1]
        requests = [Request(**json.loads(line)) for line in complete_lines]
        return [request for request in requests if re.search(pattern, request.path)]

    def clear_log(self) -> None:
        self.log_file.write_text("")

    def control(self) -> dict[str, Any]:
        """Return the settings in force."""
        try:
            settings: dict[str, Any] = json.loads(self.control_file.read_text())
        except FileNotFoundError:
            return {}
        return settings

    def throttle(self, pattern: str, *, delay: float = 0, rate: float = 0, endless: bool = False) -> None:
        """Hold matching requests for `delay` seconds and send each at `rate` bytes a second; the newest rule wins.

        With `endless`, a transfer slows to a trickle near its end, so that it is under way however long a test takes.
        """
        rule = {"pattern": re.compile(pattern).pattern, "delay": delay, "rate": rate, "endless": endless}
        self._set(rules=[rule, *self.control().get("rules", [])])

    def limit(self, pattern: str, seconds: int) -> None:
        """Answer matching requests with 429 for `seconds` from the first of them, as the Hub's rate limit does."""
        rule = {"pattern": re.compile(pattern).pattern, "window": seconds, "set": time.time()}
        self._set(rules=[rule, *self.control().get("rules", [])])

    def cap_uplink(self, rate: float) -> None:
        """Send at most `rate` bytes a second over all connections together."""
        self._set(uplink=rate)

    def offline(self, offline: bool = True) -> None:
        """Drop every connection without an answer, transfers under way included."""
        self._set(offline=offline)

    def reset(self) -> None:
        """Go back online, at full speed."""
        self.control_file.unlink(missing_ok=True)

    def _set(self, **settings: object) -> None:
        write_atomically(self.control_file, json.dumps({**self.control(), **settings}))
