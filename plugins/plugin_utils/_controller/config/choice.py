"""Read and write the file in which `gb10 use` records which models serve.

The file is in the inventory's folder, where Ansible ignores .txt files. It also records the spark_serve it replaces,
so that a later edit of that variable is not silently overruled. Until the swap has succeeded, it lists the models
that served before as well, so that the choice of an interrupted `gb10 use` can be dropped.
"""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from ....module_utils._node.base.store import write_bytes
from . import bounded_yaml, spelling
from .findings import Finding, Refusal
from .inventory import inventory_files
from .settings import Choice, Settings

_HEADING = "# Written by `gb10 use`. It holds until spark_serve changes, or until you delete this file.\n"


def file(sources: Collection[str]) -> Path | None:
    return next((folder / "serving.txt" for folder in inventory_files.folders(sources)), None)


def text(serve: Sequence[str], instead_of: Sequence[str] | None, before: Sequence[str] | None = None) -> str:
    document = {"format": 1, "serve": list(serve), "instead_of": instead_of and list(instead_of)}
    document |= {} if before is None else {"unproved_after": list(before)}
    return _HEADING + yaml.safe_dump(document, sort_keys=False, default_flow_style=None)


def _read(path: Path) -> tuple[list[str], list[str] | None, list[str] | None]:
    try:
        document = spelling.load(inventory_files.text(path))
        serve, others = document["serve"], (document["instead_of"], document.get("unproved_after"))
        if document["format"] == 1 and isinstance(serve, list) and all(isinstance(e, list | None) for e in others):
            instead_of, before = (each and list(map(str, each)) for each in others)
            return list(map(str, serve)), instead_of, before
    except (bounded_yaml.Unreadable, LookupError, TypeError):
        pass
    raise Refusal(f"{path} is not as `gb10 use` writes it. Delete it, and choose again.")


def apply(settings: Settings, sources: Collection[str]) -> Settings:
    """Return the settings with the recorded choice as `serve`."""
    if not settings.entries or not (path := file(sources)) or not path.exists():
        return settings
    serve, instead_of, before = _read(path)
    kept = [name for name in serve if name in settings.entries]
    if instead_of == settings.serve and kept:
        return replace(settings, serve=kept, choice=Choice(str(path), instead_of, before))
    why = "its models have left spark_models" if instead_of == settings.serve else "spark_serve has changed since"
    note = Finding("serve", "warn", f"The choice in {path} has no effect, because {why}.", "Delete that file.")
    return replace(settings, notes=(*settings.notes, note))


def settled(settings: Settings, routed: Collection[str], may_write: bool) -> Settings:
    """Keep an unproved choice if the models that it adds have routes; otherwise go back to the previous models."""
    if not (chosen := settings.choice) or (before := chosen.unproved_after) is None:
        return settings
    serve, notes, path = list(settings.serve or ()), settings.notes, Path(chosen.path)
    if missing := [name for name in serve if name not in (*before, *routed)]:
        message = f"`gb10 use` was cut off, and {', '.join(missing)} has not come to serve, so its choice is dropped."
        serve, notes = before, (*notes, Finding("serve", "warn", message, "Run that command to try again."))
    declared = settings.entries or () if chosen.instead_of is None else chosen.instead_of
    with contextlib.suppress(OSError):  # the next run decides the same
        if may_write and missing and set(serve) == set(declared):
            path.unlink()
        elif may_write:
            write_bytes(path, text(serve, chosen.instead_of).encode())
    views = tuple(replace(view, serves=view.name in serve) for view in settings.models)
    return replace(settings, serve=serve, models=views, notes=notes, choice=chosen if path.exists() else None)
