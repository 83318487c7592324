"""Hand the checked settings from the task that reads the inventory to the later tasks of a run.

They hold secrets, so they cannot be a variable, which -v prints. They are kept in the run's scratch folder, encrypted
in case the run is killed, and each task that needs them gets a handle with the file's name and its key.
"""

from __future__ import annotations

import pickle
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ansible import constants
from cryptography.fernet import Fernet

from ....module_utils._node.schema.json_values import digest

if TYPE_CHECKING:
    from ..config.settings import Settings


def _file(handle: str, part: str) -> tuple[Path, Fernet]:
    name, key = handle.split(":")
    return Path(constants.DEFAULT_LOCAL_TMP, f"{name}-{digest(part)}"), Fernet(key)


def save_part(handle: str, part: str, value: object) -> None:
    """Store another value that holds secrets beside the settings."""
    path, cipher = _file(handle, part)
    path.write_bytes(cipher.encrypt(pickle.dumps(value)))


def load_part(handle: str, part: str) -> Any:
    path, cipher = _file(handle, part)
    return pickle.loads(cipher.decrypt(path.read_bytes())) if path.exists() else None


def save(settings: Settings, handle: str | None = None) -> str:
    """Store the settings, under a new handle or in the place of those with the given one. Return the handle."""
    handle = handle or f"gb10-settings-{secrets.token_hex(4)}:{Fernet.generate_key().decode()}"
    save_part(handle, "", settings)
    return handle


def load(handle: str) -> Settings:
    settings: Settings = load_part(handle, "")
    return settings
