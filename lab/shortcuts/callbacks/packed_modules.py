"""On the controller: share Ansible's packed modules between runs, for as long as no source changes."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "packed_modules"

    def v2_playbook_on_start(self, playbook: Any) -> None:
        sources = sorted((Path(__file__).parents[3] / "plugins").glob("module*/**/*.py"))
        state = [constants.__file__, *((path, path.stat().st_mtime_ns) for path in sources)]
        shared = Path(os.environ["GB10_LAB_MODULES"], hashlib.sha256(repr(state).encode()).hexdigest()[:16])
        shared.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache").symlink_to(shared)
