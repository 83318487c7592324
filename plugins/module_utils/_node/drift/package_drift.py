"""Find how a Python environment differs from its lock and its RECORD files, without running any of its code."""

import base64
import csv
import hashlib
import json
import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import NodeError
from ..base.lockfile import canonical
from ..base.store import read_text
from ..schema.json_values import Json
from . import drift_lock
from .drift_lock import normal

_NOT_FROZEN = ("pip", "setuptools", "wheel", "distribute")  # `pip freeze` leaves these out
_ALGORITHMS = ("sha256", "sha384", "sha512", "sha1", "md5")
_LISTED_FILES = 20


@dataclass(frozen=True)
class _Installed:
    name: str
    version: str  # empty if the metadata is damaged
    path: Path
    editable: bool


def _difference(kind: str, package: str, message: str, **details: object) -> Json:
    return {"kind": kind, "package": package, "message": message, **details}


def _headers(path: Path) -> dict[str, str]:
    for file in (path / "METADATA", path / "PKG-INFO", path / "EGG-INFO/PKG-INFO", path):
        if file.is_file():
            head = (read_text(file) or "").partition("\n\n")[0]
            return dict(reversed(re.findall(r"^(Name|Version):[ \t]*(\S+)", head, re.MULTILINE)))
    return {}


def _is_editable(path: Path) -> bool:
    try:
        return bool(json.loads(read_text(path / "direct_url.json") or "")["dir_info"]["editable"])
    except (ValueError, LookupError, TypeError):
        return False


def _installed(site: Path) -> Iterator[_Installed]:
    for path in sorted(site.iterdir()):
        name, _, rest = path.stem.partition("-")
        if path.suffix == ".egg-link":
            source = site / (read_text(path) or "").partition("\n")[0].strip()
            infos = (info for info in source.glob("*.egg-info") if canonical(info.stem) == canonical(path.stem))
            version = next((_headers(info).get("Version") for info in infos), None)
            yield _Installed(canonical(path.stem), version or "unknown", path, True)
        elif path.suffix in (".dist-info", ".egg-info", ".egg"):
            headers = _headers(path)
            version = headers.get("Version", rest.partition("-")[0] if path.suffix == ".egg" else "")
            yield _Installed(canonical(headers.get("Name", name)), version, path, _is_editable(path))


def _layout(venv: Path) -> tuple[str, list[Path], list[Path]]:
    """Return Python's version, the environment's own package folders, and the system's that it also sees."""
    config = dict(re.findall(r"^([\w-]+)[ \t]*=[ \t]*(.*?)\s*$", read_text(venv / "pyvenv.cfg") or "", re.MULTILINE))
    python = ".".join((config.get("version_info") or config.get("version") or "").split(".")[:3])
    short = ".".join(python.split(".")[:2])
    found = sorted(venv.glob(f"lib*/python{short}*/site-packages")) or sorted(venv.glob("lib*/python*/site-packages"))
    own = list(dict.fromkeys(site.resolve() for site in found if site.is_dir()))
    if not own:
        raise NodeError(f"{venv} is not a Python environment: it has no lib/python*/site-packages.")
    folder, system = found[0].parent.name, []
    if config.get("include-system-site-packages", "").lower() == "true" and config.get("home"):
        base = Path(config["home"]).parent
        names = [f"local/lib/{folder}/dist-packages", "lib/python3/dist-packages"]
        names += [f"{lib}/{folder}/site-packages" for lib in ("lib", "lib64")]
        system = list(dict.fromkeys((base / name).resolve() for name in names if (base / name).is_dir()))
    return python or folder.removeprefix("python"), own, system


def _metadata_differences(by_name: Mapping[str, list[_Installed]]) -> Iterator[Json]:
    for name, copies in by_name.items():
        places = [copy.path.name for copy in copies]
        if len(copies) > 1:
            yield _difference("duplicate", name, f"{name} is recorded more than once: {', '.join(places)}.")
        if any(copy.editable for copy in copies):
            yield _difference("editable", name, f"{name} is an editable install, so its code lies elsewhere.")
        for copy in copies:
            if not copy.version:
                yield _difference("unreadable", name, f"{copy.path.name} has no readable metadata.")


def compare(packages: Mapping[str, str], expected: Mapping[str, str | None], source: str) -> list[Json]:
    """Return the differences between two lists of packages. `source` names the second, as in "the lock"."""
    found = []
    for name in sorted({*packages, *expected}):
        have, want = packages.get(name), expected.get(name)
        if have is None:
            kind, message = "missing", f"{name} is missing; {source} has {want or 'it'}."
        elif name not in expected:
            kind, message = "extra", f"{name} {have} is installed, and {source} does not have it."
        elif want and normal(have) != normal(want):
            kind, message = "changed", f"{name} is {have}; {source} has {want}."
        else:
            continue
        found.append(_difference(kind, name, message, found=have, expected=want))
    return found


def _lock_differences(
    wanted: drift_lock.Wanted, visible: Mapping[str, _Installed], own: Collection[str], since_ns: int | None
) -> Iterator[Json]:
    packages = {name: each.version or "unknown" for name, each in visible.items()}
    for found in compare(packages, wanted.versions, "the lock"):
        name = found["package"]
        if found["kind"] == "extra":
            unlisted = not wanted.hashed and name in _NOT_FROZEN
            if unlisted or name not in own or name in wanted.optional or visible[name].editable:
                continue
        elif found["kind"] == "changed" and wanted.hashed:
            # ==2.9.0 matches 2.9.0+cu130. The lock's hashes chose that build, unless it was installed later.
            original = since_ns is None or visible[name].path.stat().st_mtime_ns <= since_ns
            if original and normal(found["found"].partition("+")[0]) == normal(found["expected"]):
                continue
        yield found


def _record(package: _Installed) -> Iterator[tuple[str, str, str]]:
    """Yield the path, hash and size of each file in RECORD, except bytecode, which Python rewrites."""
    site = str(package.path.parent)
    for row in csv.reader((package.path / "RECORD").read_text("utf-8", "surrogateescape").splitlines()):
        if len(row) == 3 and row[1].partition("=")[0] in _ALGORITHMS and not row[0].endswith(".pyc"):
            yield os.path.normpath(row[0] if row[0].startswith("/") else f"{site}/{row[0]}"), row[1], row[2]


def _matches(path: str, hashes: Collection[str]) -> bool:
    for algorithm in {entry.partition("=")[0] for entry in hashes}:
        with open(path, "rb") as stream:
            digest = hashlib.file_digest(stream, algorithm).digest()
        spellings = (base64.urlsafe_b64encode(digest).decode().rstrip("="), digest.hex())
        if any(entry.partition("=")[2].rstrip("=") in spellings for entry in hashes):
            return True
    return False


def _fault(path: str, hashes: Collection[str], since_ns: int | None, swapped: bool) -> str | None:
    try:
        state = os.lstat(path)
        if swapped:
            return "reverted" if stat.S_ISREG(state.st_mode) and _matches(path, hashes) else None
        if since_ns is not None and state.st_ctime_ns < since_ns and stat.S_ISREG(state.st_mode):
            return None
        return None if stat.S_ISREG(os.stat(path).st_mode) and _matches(path, hashes) else "edited"
    except (FileNotFoundError, NotADirectoryError):
        return "deleted"
    except (OSError, ValueError):
        return "unreadable"


def _was_patched_in_wheel(path: str, size: str, package: _Installed) -> bool:
    """Tell whether a library was patched after its wheel's RECORD was made: it is larger, and predates the install."""
    if not re.search(r"\.so(\.[\d.]*)?$", path) or not size.isdecimal():
        return False
    state = os.lstat(path)
    return state.st_size > int(size) and state.st_mtime_ns < (package.path / "RECORD").stat().st_mtime_ns


def _files(venv: Path, packages: list[_Installed], since_ns: int | None, replaced: Collection[str]) -> Iterator[Json]:
    # Two wheels may own one file. Either may have been installed last, so either's content is right.
    owners: dict[str, tuple[_Installed, str, list[str]]] = {}
    for package in packages:
        if package.path.suffix == ".dist-info" and package.version:
            try:
                for path, expected, size in _record(package):
                    owners.setdefault(path, (package, size, []))[2].append(expected)
            except (OSError, csv.Error):
                yield _difference("unreadable", package.name, f"{package.path.name} has no readable RECORD.")
    swapped = {str((venv / name).parent.resolve() / Path(name).name) for name in replaced}
    faults: dict[tuple[str, str], list[str]] = {}
    for path, (package, size, hashes) in owners.items():
        kind = _fault(path, hashes, since_ns, path in swapped)
        if kind and not (kind == "edited" and since_ns is None and _was_patched_in_wheel(path, size, package)):
            faults.setdefault((package.name, kind), []).append(os.path.relpath(path, venv))
    for (name, kind), paths in faults.items():
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        what = "the wheel's own file again" if kind == "reverted" else kind
        message = f"{name} has {'files that are' if more else 'a file that is'} {what}: {paths[0]}{more}."
        yield _difference(kind, name, message, files=paths[:_LISTED_FILES], count=len(paths))


def inspect(
    venv: Path,
    lock: str | None = None,
    files: bool = False,
    since_ns: int | None = None,
    replaced: Collection[str] = (),
) -> Json:
    """Return a venv's packages and its drift.

    `files` hashes every recorded file. `since_ns`, with or without `files`, hashes only those changed from then on.
    """
    venv = venv.resolve()
    python, own, system = _layout(venv)
    installed = [package for site in own for package in _installed(site)]
    by_name: dict[str, list[_Installed]] = {}
    for package in installed:
        by_name.setdefault(package.name, []).append(package)
    visible = {each.name: each for site in reversed(system) for each in _installed(site)}
    # Of several records, the newest readable one describes the files.
    for name, copies in by_name.items():
        visible[name] = max(copies, key=lambda copy: (bool(copy.version), copy.path.lstat().st_mtime_ns))
    differences = list(_metadata_differences(by_name))
    if lock is not None:
        differences += _lock_differences(drift_lock.read(lock, python), visible, by_name, since_ns)
    if files or since_ns is not None:
        differences += _files(venv, installed, since_ns, replaced)
    return {
        "packages": {name: visible[name].version or "unknown" for name in sorted(visible)},
        "python": python,
        "differences": sorted(differences, key=lambda found: (found["package"], found["kind"])),
        "ok": not differences,
    }
