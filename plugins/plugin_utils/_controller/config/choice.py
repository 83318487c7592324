"""The file in which `gb10 use` records which models serve.

It lies in the inventory's folder, where Ansible passes over a .txt file. It also has the spark_serve that it replaces,
so that a later edit of that variable is not overruled without a word.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from . import bounded_yaml, spelling
from .findings import Finding, Refusal
from .inventory import inventory_files
from .settings import Settings

_HEADING = "# Written by `gb10 use`. It holds until spark_serve changes, or until you delete this file.\n"


def file(sources: Collection[str]) -> Path | None:
    return next((folder / "serving.txt" for folder in inventory_files.folders(sources)), None)


def text(serve: Sequence[str], instead_of: Sequence[str] | None) -> str:
    document = {"format": 1, "serve": list(serve), "instead_of": instead_of and list(instead_of)}
    return _HEADING + yaml.safe_dump(document, sort_keys=False, default_flow_style=None)


def _read(path: Path) -> tuple[list[str], list[str] | None]:
    try:
        document = spelling.load(inventory_files.text(path))
        serve, instead_of = document["serve"], document["instead_of"]
        if document["format"] == 1 and isinstance(serve, list) and isinstance(instead_of, list | None):
            return list(map(str, serve)), instead_of and list(map(str, instead_of))
    except (bounded_yaml.Unreadable, LookupError, TypeError):
        pass
    raise Refusal(f"{path} is not as `gb10 use` writes it. Delete it, and choose again.")


def apply(settings: Settings, sources: Collection[str]) -> Settings:
    """Return the settings with the recorded choice as `serve`."""
    if not settings.models or not (path := file(sources)) or not path.exists():
        return settings
    serve, instead_of = _read(path)
    kept = [name for name in serve if name in settings.models]
    if instead_of == settings.serve and kept:
        return replace(settings, serve=kept, chosen_over=(str(path), instead_of))
    why = "its models have left spark_models" if instead_of == settings.serve else "spark_serve has changed since"
    note = Finding("serve", "warn", f"The choice in {path} has no effect, because {why}.", "Delete that file.")
    return replace(settings, notes=(*settings.notes, note))
