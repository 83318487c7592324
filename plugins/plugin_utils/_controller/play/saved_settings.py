"""Hand the checked settings from the task that reads the inventory to the later tasks of a run.

They hold secrets, so they cannot be a variable, which -v prints. They wait in the run's scratch folder, encrypted in
case the run is killed, and each task that needs them gets a handle with the file's name and its key.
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


def save(settings: Settings) -> str:
    """Store the settings, and return their handle."""
    name, key = f"gb10-settings-{secrets.token_hex(4)}", Fernet.generate_key()
    Path(constants.DEFAULT_LOCAL_TMP, name).write_bytes(Fernet(key).encrypt(pickle.dumps(settings)))
    return f"{name}:{key.decode()}"


def load(handle: str) -> Settings:
    name, key = handle.split(":")
    settings: Settings = pickle.loads(Fernet(key).decrypt(Path(constants.DEFAULT_LOCAL_TMP, name).read_bytes()))
    return settings
