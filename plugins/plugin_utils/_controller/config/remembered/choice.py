"""Decide which models serve: those of spark_serve, or those that `gb10 use` has chosen in their place. Pure but for
reading serving.txt, the file in which release 0.1 kept that choice.

A choice records the spark_serve that it replaces, and ends when a run applies another. Until its swap has succeeded it
also lists the models that served before, so that the choice of a run that failed or was cut off can be dropped.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from .....module_utils._node.schema.decisions import Choice
from .. import bounded_yaml, spelling
from ..findings import Finding, Refusal
from ..inventory import inventory_files
from ..settings import Settings


@dataclass(frozen=True)
class Outcome:
    serve: list[str] | None
    served: list[str]  # without this run's spark_use
    before: Choice | None  # what the cluster remembers while the rollout runs
    after: Choice | None  # and once it has succeeded
    notes: Sequence[Finding] = ()


def file(sources: Collection[str]) -> str | None:
    paths = [folder / "serving.txt" for folder in inventory_files.folders(sources)][:1]
    return next((str(path) for path in paths if path.exists()), None)


def read(path: str) -> Choice:
    try:
        document = spelling.load(inventory_files.text(Path(path)))
        serve, others = document["serve"], (document["instead_of"], document.get("unproved_after"))
        if document["format"] == 1 and isinstance(serve, list) and all(isinstance(e, list | None) for e in others):
            instead_of, before = (each and list(map(str, each)) for each in others)
            return Choice(models=list(map(str, serve)), instead_of=instead_of, unproved_after=before)
    except (bounded_yaml.Unreadable, LookupError, TypeError):
        pass
    raise Refusal(f"{path} is not as `gb10 use` wrote it. Delete it, and choose again.")


def _are_same(one: Sequence[str] | None, other: Sequence[str] | None) -> bool:
    return one == other if one is None or other is None else {*one} == {*other}


def _settled(chosen: Choice, routed: Collection[str]) -> tuple[Choice, list[Finding]]:
    """Keep an unproved choice if the models that it adds have routes; otherwise go back to the previous models."""
    before, proved = chosen["unproved_after"], chosen | {"unproved_after": None}
    if before is None or not (missing := [name for name in chosen["models"] if name not in (*before, *routed)]):
        return proved, []
    message = f"`gb10 use` did not finish, and {', '.join(missing)} has not come to serve, so its choice is dropped."
    return proved | {"models": before}, [Finding("serve", "warn", message, "Run that command to try again.")]


def decide(settings: Settings, chosen: Choice | None, routed: Collection[str] | None) -> Outcome:
    """Apply the cluster's choice, and then spark_use. `routed` is None if no gateway has answered."""
    entries, notes = settings.entries or {}, list[Finding]()
    residents = [name for name in entries if not settings.of(name).on_request]
    declared = residents if settings.serve is None else settings.serve
    if chosen and routed is not None:
        chosen, notes = _settled(chosen, routed)
    kept = [name for name in chosen["models"] if name in entries] if chosen else []
    is_edited = bool(chosen and not _are_same(chosen["instead_of"], settings.serve))
    if chosen and (is_edited or not kept) and not _are_same(chosen["models"], declared):
        why = "spark_serve has changed since" if is_edited else "they have left spark_models"
        notes.append(Finding("serve", "warn", f"The choice of {', '.join(chosen['models'])} ends, because {why}."))
    served = kept if kept and not is_edited else declared
    serve = served if settings.use is None else list(dict.fromkeys(settings.use))
    new = Choice(models=serve, instead_of=settings.serve, unproved_after=None)
    after = None if _are_same(serve, declared) else new
    if settings.use is None:
        return Outcome(serve if after else settings.serve, served, chosen, after and chosen, notes)
    return Outcome(serve, served, new | {"unproved_after": served}, after)
