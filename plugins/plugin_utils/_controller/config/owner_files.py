"""Find and read the files on the controller that the inventory names."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from ....module_utils._node.base.store import decode
from .findings import Refusal
from .settings import ModelSettings


def locate(variable: str, given: str, sources: Iterable[str], exists: Callable[[Path], bool] = Path.is_file) -> Path:
    """Find one of the owner's files. A relative path is tried beside the inventory, then in the current folder."""
    inventories = [Path(source) for source in sources if Path(source).exists()]
    folders = [*(path if path.is_dir() else path.parent for path in inventories), Path.cwd()]
    candidates = list(dict.fromkeys(folder / Path(given).expanduser() for folder in folders))
    if found := next((path for path in candidates if exists(path)), None):
        return found
    kind = "file" if exists is Path.is_file else "folder"
    raise Refusal(
        f"{variable} names {given}, and the controller has no such {kind}: {', '.join(map(str, candidates))}."
    )


def _text(variable: str, path: Path) -> str:
    try:
        return decode(path.read_bytes(), "strict")
    except (OSError, UnicodeError) as error:
        raise Refusal(f"{variable} names {path}, which cannot be read as text: {error}") from None


def with_patch_texts(settings: ModelSettings, sources: Iterable[str]) -> ModelSettings:
    found = [locate("spark_patches", name, sources) for name in settings.patches]
    return replace(settings, diffs=tuple({"name": path.name, "text": _text("spark_patches", path)} for path in found))
