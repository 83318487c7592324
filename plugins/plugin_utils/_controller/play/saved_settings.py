"""Hand the checked settings from the task that reads the inventory to the later tasks of a run.

They hold secrets, so they cannot be a variable, which -v prints. They are kept in the run's scratch folder, encrypted
in case the run is killed, and each task that needs them gets a handle with the file's name and its key.
"""

from __future__ import annotations

import pickle
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from ansible import constants
from cryptography.fernet import Fernet

if TYPE_CHECKING:
    from ..config.settings import Settings


def save(settings: Settings, handle: str | None = None) -> str:
    """Store the settings, under a new handle or in the place of those with the given one. Return the handle."""
    handle = handle or f"gb10-settings-{secrets.token_hex(4)}:{Fernet.generate_key().decode()}"
    name, key = handle.split(":")
    Path(constants.DEFAULT_LOCAL_TMP, name).write_bytes(Fernet(key).encrypt(pickle.dumps(settings)))
    return handle


def load(handle: str) -> Settings:
    name, key = handle.split(":")
    settings: Settings = pickle.loads(Fernet(key).decrypt(Path(constants.DEFAULT_LOCAL_TMP, name).read_bytes()))
    return settings
