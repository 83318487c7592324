"""Edit installed packages and update their RECORD files, so that only later edits count as drift."""

import base64
import csv
import hashlib
import io
from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import NodeError
from ..base.store import write_bytes


def _record_row(name: str, data: bytes) -> list[str]:
    return [
        name,
        f"sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')}",
        str(len(data)),
    ]


@dataclass
class SiteEdit:
    """Collects file changes, by path relative to site-packages. Nothing is written before `commit`."""

    site: Path
    contents: dict[str, bytes | None] = field(default_factory=dict)  # None: deleted
    modes: dict[str, int] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        path = self.site.resolve() / name
        if name.startswith("/") or ".." in name.split("/") or path.resolve() != path:
            raise NodeError(f"{name} leaves the packages' folder or is a symbolic link. Name a file inside it.")
        return path

    def read(self, name: str) -> bytes | None:
        if name in self.contents:
            return self.contents[name]
        return self.path(name).read_bytes() if self.path(name).is_file() else None

    def mode(self, name: str) -> int:
        path = self.path(name)
        return self.modes.get(name) or (path.stat().st_mode & 0o777 if path.is_file() else 0o644)

    def write(self, name: str, data: bytes | None, mode: int | None = None) -> None:
        if self.path(name).is_dir() or any(parent.is_file() for parent in self.path(name).parents):
            raise NodeError(f"{name} cannot be a file: a folder has that name, or a file has its folder's.")
        if data != self.read(name) or mode not in (None, self.mode(name)):
            self.contents[name], self.modes[name] = data, mode or self.mode(name)

    def commit(self) -> None:
        for name, data in self.contents.items():
            path = self.path(name)
            for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
                compiled.unlink()
            if data is None:
                path.unlink(missing_ok=True)
                continue
            for folder in reversed([parent for parent in path.parents if not parent.exists()]):
                folder.mkdir()
                folder.chmod(0o755)
            write_bytes(path, data, self.modes[name])  # a new inode: other hard links keep the old content
        if self.contents:
            self._update_records()

    def _update_records(self) -> None:
        records = {
            path: [row for row in csv.reader(path.read_text("utf-8", "surrogateescape").splitlines()) if row]
            for path in sorted(self.site.glob("*.dist-info/RECORD"))
        }
        listed = {path: {row[0] for row in rows} for path, rows in records.items()}
        engine = [path for path in records if path.parent.name.startswith("vllm-")]
        touched = set()
        for name, data in self.contents.items():
            owners = [path for path in records if name in listed[path]]
            if not owners:  # a new file goes to the package that has its folder
                top = name.partition("/")[0] + "/"
                near = (path for path in [*engine, *records] if any(each.startswith(top) for each in listed[path]))
                owners = [found] if (found := next(near, None)) else engine[:1]
            for path in owners:
                kept = [row for row in records[path] if row[0] != name]
                records[path] = kept if data is None else [*kept, _record_row(name, data)]
                touched.add(path)
        for path in touched:
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(records[path])
            write_bytes(path, text.getvalue().encode("utf-8", "surrogateescape"))
