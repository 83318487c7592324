"""List and pack a recipe's mods and hooks. They are not run here: a node runs them in its container."""

import base64
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .....module_utils._node.schema.json_values import Json
from .document import Document
from .mod_folders import find, inside
from .template import PlaceholderFiller

NOT_RUN = {"post_exec": "after the server has started", "post_commands": "on the controller"}
_TO_WORKSPACE = 'cd "${WORKSPACE_DIR:-.}" || exit'  # the image's working folder, where a hook expects to be
_MAX_BYTES = 16 * 2**20
_MAX_FILES = 2000


@dataclass(frozen=True)
class Hook:
    kind: str
    text: str
    copy: tuple[str, str] | None = None  # from near the recipe, to a path in the container

    @property
    def runs(self) -> bool:
        return self.kind not in NOT_RUN


def mods(fields: Document) -> list[str]:
    names = fields.entries("mods")
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError("must have the names of folders under 'mods'")
    return [name.strip() for name in names]


def hooks(fields: Document, filler: PlaceholderFiller) -> list[Hook]:
    found = []
    for kind in ("pre_exec", *NOT_RUN):
        for entry in fields.entries(kind):
            if isinstance(entry, dict) and entry.get("copy"):
                source = filler.fill(str(entry["copy"]), escapes=False)
                target = filler.fill(str(entry.get("dest") or f"/workspace/mods/{Path(source).name}"), escapes=False)
                found.append(Hook(kind, f"copy {source} to {target}", (source, target)))
            elif isinstance(text := entry.get("command") if isinstance(entry, dict) else entry, str):
                found.append(Hook(kind, filler.fill(text, escapes=False).strip()))
            else:
                raise ValueError(f"has an entry under '{kind}' that is not a command. Put it in quotes")
    return found


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        for path in (Path(parent, name) for name in (*sorted(names), *folders)):
            if path.is_file() and inside(path, folder):
                yield path
            elif path.is_symlink() or not path.is_dir():
                raise ValueError(f"needs {path}, which is a link out of its folder or no plain file. Put a copy there")


class _Packer:
    """Packs a recipe's scripts, and limits their total size and number of files."""

    def __init__(self) -> None:
        self.size = self.count = 0

    def script(self, name: str, command: str, source: Path) -> Json:
        folder = source if source.is_dir() else source.parent
        files, programs = {}, []
        for path in _files(source) if source.is_dir() else [source]:
            found = path.stat()
            self.size, self.count = self.size + found.st_size, self.count + 1
            if self.size > _MAX_BYTES or self.count > _MAX_FILES:
                raise ValueError(
                    f"needs more than {_MAX_BYTES // 2**20} MiB or {_MAX_FILES} files of mods, counting up to {path}. "
                    "Build large files into an image, and set spark_image"
                )
            relative = path.relative_to(folder).as_posix()
            content = path.read_bytes()
            files[relative] = base64.b64encode(content).decode()
            # Judge by content: a download or a Windows checkout loses the mode, and the release must stay the same.
            if relative == "run.sh" or content.startswith((b"#!", b"\x7fELF")):
                programs.append(f"./{relative}")
        prepare = f"chmod +x {shlex.join(programs)} && " if programs else ""
        return {"name": name, "command": prepare + command, "files": files}

    def copy(self, name: str, source: str, target: str, near: Path) -> Json:
        path = near / source
        if not inside(path, near) or not (path.is_dir() or path.is_file()):
            raise ValueError(f"copies {source}, which is not in {near}. Only files beside the recipe can be copied")
        what = "." if path.is_dir() else f"./{path.name}"
        return self.script(
            name, f"mkdir -p -- {shlex.quote(target)} && {shlex.join(['cp', '-R', '--', what, target])}", path
        )


def pack(recipe: Path, names: Sequence[str], given: Sequence[Hook], checkouts: Sequence[Path] = ()) -> tuple[Json, ...]:
    """Return the scripts in sparkrun's order: hooks, then mods."""
    packer = _Packer()
    packed = []
    try:
        for number, hook in enumerate((hook for hook in given if hook.runs), 1):
            name = f"{hook.kind} {number}"
            if hook.copy:
                packed.append(packer.copy(name, *hook.copy, recipe.absolute().parent))
            else:
                packed.append({"name": name, "command": f"{_TO_WORKSPACE}\n{hook.text}", "files": {}})
        packed += [packer.script(name, "./run.sh", find(name, recipe, checkouts)) for name in names]
    except OSError as error:
        raise ValueError(f"needs {error.filename}, which cannot be read: {error.strerror}") from None
    return tuple(packed)
