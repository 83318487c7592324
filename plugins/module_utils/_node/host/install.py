"""Set the ownership and permissions of our folders and files."""

import shutil
import stat
from pathlib import Path

from ..base.store import read_json
from ..schema import paths
from ..schema.paths import RECEIPT


def service_folder(folder: Path) -> None:
    """Make a folder that the service's user writes to."""
    folder.mkdir(0o750, exist_ok=True)
    shutil.chown(folder, paths.USER, paths.USER)


def restrict_old_files() -> bool:
    """Restrict or delete the files in which the first version of gb10.cluster left the owner's variables."""
    builds = [path for name in ("vllm", "triton") for path in paths.ARTIFACTS["sources"].glob(f"{name}-*/{RECEIPT}")]
    telling = [path for path in builds if "env" in (read_json(path) or {}).get("meta", {})]
    exposed = [path for path in (paths.DEPLOYMENT, *telling) if path.exists() and path.stat().st_mode & stat.S_IROTH]
    changed = bool(exposed) or paths.NEXT_SECRET_ENV.exists()
    for path in exposed:
        shutil.chown(path, group=paths.USER)
        path.chmod(0o640)
    paths.NEXT_SECRET_ENV.unlink(missing_ok=True)
    return changed
