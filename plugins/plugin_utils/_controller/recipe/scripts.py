"""A recipe's mods and hooks. Here they are only listed and packed; a node runs them in its container."""

from __future__ import annotations

import base64
import os
import shlex
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ....module_utils._node.store import Json
from .document import Document
from .template import Filler

NOT_RUN = {"post_exec": "after the server has started", "post_commands": "on the controller"}
_TO_WORKSPACE = 'cd "${WORKSPACE_DIR:-.}" || exit'  # the image's working folder, where a hook expects to be
_MAX_BYTES = 16 * 2**20
_MAX_FILES = 2000
_LEVELS = 3  # a repository has mods/ at its top, and recipes in recipes/ or a folder of that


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


def hooks(fields: Document, filler: Filler) -> list[Hook]:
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


def _inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _mod_folder(name: str, recipe: Path) -> Path:
    relative = PurePosixPath(name.partition("/")[2] if name.startswith("@") else name)
    if relative.is_absolute() or ".." in relative.parts or not relative.parts:
        raise ValueError(f"names the mod {name}, which is not a folder near it. Put the mod in mods/ beside the recipe")
    near, *above = recipe.absolute().parents[:_LEVELS]
    # Anyone could have put a mod into a folder such as /tmp.
    bases = [near, *(base for base in above if not base.stat().st_mode & stat.S_IWOTH)]
    short = str(relative).removeprefix("mods/")
    for base, folder in [*((base, base / "mods" / short) for base in bases), (near, near / short)]:
        if (folder / "run.sh").is_file():
            if not _inside(folder, base):
                raise ValueError(f"needs the mod {name}, and {folder} is a link out of {base}. Copy the mod there")
            return folder
    raise ValueError(
        f"needs the mod {name}, and there is no mods/{short}/run.sh in {' or '.join(map(str, bases))}. Copy the mod's "
        "folder there from the recipe's repository"
    )


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(set(folders) - {".git", "__pycache__"})
        for path in (Path(parent, name) for name in (*sorted(names), *folders)):
            if path.is_file() and _inside(path, folder):
                yield path
            elif path.is_symlink() or not path.is_dir():
                raise ValueError(f"needs {path}, which is a link out of its folder or no plain file. Put a copy there")


class _Packer:
    """Bounds what all scripts of a recipe hold together."""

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
            # By content, since a download or a Windows checkout loses the mode, and the release must stay the same.
            if relative == "run.sh" or content.startswith((b"#!", b"\x7fELF")):
                programs.append(f"./{relative}")
        prepare = f"chmod +x {shlex.join(programs)} && " if programs else ""
        return {"name": name, "command": prepare + command, "files": files}

    def copy(self, name: str, source: str, target: str, near: Path) -> Json:
        path = near / source
        if not _inside(path, near) or not (path.is_dir() or path.is_file()):
            raise ValueError(f"copies {source}, which is not in {near}. Only files beside the recipe can be copied")
        what = "." if path.is_dir() else f"./{path.name}"
        return self.script(
            name, f"mkdir -p -- {shlex.quote(target)} && {shlex.join(['cp', '-R', '--', what, target])}", path
        )


def pack(recipe: Path, names: Sequence[str], given: Sequence[Hook]) -> tuple[Json, ...]:
    """The scripts in sparkrun's order: hooks, then mods."""
    packer = _Packer()
    packed = []
    try:
        for number, hook in enumerate((hook for hook in given if hook.runs), 1):
            name = f"{hook.kind} {number}"
            if hook.copy:
                packed.append(packer.copy(name, *hook.copy, recipe.absolute().parent))
            else:
                packed.append({"name": name, "command": f"{_TO_WORKSPACE}\n{hook.text}", "files": {}})
        packed += [packer.script(name, "./run.sh", _mod_folder(name, recipe)) for name in names]
    except OSError as error:
        raise ValueError(f"needs {error.filename}, which cannot be read: {error.strerror}") from None
    return tuple(packed)
