"""Remove our images that are no longer needed. An image that the owner has also tagged only loses our tag."""

from collections.abc import Collection

from ...base.folder_names import is_generated
from ...base.store import remove
from ...schema import paths
from ...schema.json_values import Json
from . import docker


def prune(kept: Collection[Json]) -> list[str]:
    """Remove our images except those `kept`, and return those that Docker would not remove."""
    folders = [folder for folder in paths.ARTIFACTS["images"].glob("*/") if not folder.is_mount()]
    if not folders:
        return []
    tags = {tag for image in kept for tag in (image["tag"], image["pin"]["tag"])}
    needed = {name for image in kept for name in (image["folder"], image["pin"]["id"])}
    listed = docker.ask("image", "ls", "--format={{.Repository}}:{{.Tag}}", docker.REPOSITORY)
    left = [tag for tag in listed.stdout.split() if tag not in tags and docker.ask("rmi", tag, timeout=600).returncode]
    if listed.returncode not in (0, 127):  # the daemon is down
        left.append(docker.REPOSITORY)
    for folder in folders:
        is_ours = folder.name.startswith(("image-", "pin-")) and is_generated(folder.name) and not folder.is_symlink()
        if is_ours and folder.name not in needed:
            (folder / paths.RECEIPT).unlink(missing_ok=True)
            remove(folder)
    return left
