"""The description of an engine that the rest of the lab works from."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


class EngineError(RuntimeError):
    """An engine could not be prepared."""


@dataclass(frozen=True)
class Engine:
    """Wheels, models and files to serve, and the inventory variables that make a cluster use them."""

    wheel_dirs: tuple[Path, ...]
    models: Mapping[str, Path]
    files: Mapping[str, Path]
    settings: Mapping[str, Any] = field(default_factory=dict)
    nccl_archive: str | None = None

    def variables(self, mirror_url: str) -> dict[str, Any]:
        """Return the inventory variables for a mirror that serves `files` under `/files/`."""
        variables = copy.deepcopy(dict(self.settings))
        if self.nccl_archive:
            variables["spark_nccl_archive"] = f"{mirror_url.rstrip('/')}/files/{self.nccl_archive}"
        return variables
