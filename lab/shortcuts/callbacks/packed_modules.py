"""On the controller: share Ansible's packed modules between runs, for as long as no source changes."""

from __future__ import annotations

import gc
import hashlib
import os
import shutil
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.callback import CallbackBase

_CACHE = Path("/var/cache/gb10-lab/modules")


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "packed_modules"

    def v2_playbook_on_start(self, playbook: Any) -> None:
        sources = sorted((Path(__file__).parents[3] / "plugins").glob("module*/**/*.py"))
        state = [constants.__file__, *((path, path.stat().st_mtime_ns) for path in sources)]
        self._shared = _CACHE / hashlib.sha256(repr(state).encode()).hexdigest()[:16]
        self._own = Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache")
        for folder in (self._shared, self._own):
            folder.mkdir(parents=True, exist_ok=True)
        for packed in self._shared.glob("[!.]*"):
            if not (self._own / packed.name).exists():
                (self._own / packed.name).symlink_to(packed)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        gc.freeze()  # else each worker's first collection copies the whole heap that it was forked with

    def v2_playbook_on_stats(self, stats: Any) -> None:
        """Runs side by side would disturb each other if Ansible wrote to the shared folder itself."""
        for packed in self._own.iterdir():
            if not packed.is_symlink() and not packed.name.endswith("-part"):
                os.replace(shutil.copy(packed, self._shared / f".{os.getpid()}"), self._shared / packed.name)
