"""Make our folders in one call, since a task for each would take a tenth of a first installation's own time."""

import os
import shutil
from pathlib import Path

from ..schema import paths
from ..schema.json_values import Json


def make(check_mode: bool, missing: list[str]) -> Json:
    os.umask(0o022)  # for their parents
    for folder in () if check_mode else map(Path, missing):
        owner, mode = paths.FOLDERS[folder]
        folder.mkdir(int(mode, 8), parents=True, exist_ok=True)
        shutil.chown(folder, owner, owner)
    return {"changed": any(not Path(folder).is_relative_to(paths.RUN) for folder in missing)}  # every boot empties /run
