"""List the weights that the nodes hold, why each is kept, and the space that deleting the rest would free."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import cast

from .....module_utils._node.rollout import records
from .....module_utils._node.schema import paths
from .....module_utils._node.schema.facts import Facts, StoredWeights
from .....module_utils._node.schema.json_values import Json
from ...config.settings import Settings
from . import slot_assignment
from .slot_assignment import AllFacts, Seat

_RECORDS = (paths.DEPLOYMENT.stem, paths.HISTORY.stem)


@dataclass(frozen=True)
class Weights:
    id: str  # the folder's name
    model: str
    revision: str | None
    bytes: int  # on each node
    nodes: list[str]
    incomplete_on: list[str]
    in_use: bool
    kept_because: list[str]


def _has_model(node: Facts) -> bool:
    return (node["sources"]["model"] or {}).get("id") in node["state"].get("artifacts", {}).get("models", ())


def described(facts: AllFacts) -> tuple[Json | None, str | None]:
    """Return a model's description, and its offline source if the Hub did not provide it."""
    # Prefer undamaged nodes: a head with a damaged pin asks the Hub again, and may get a later commit than its peers.
    # So does a head that was away when the model came.
    undamaged_first = sorted(facts.values(), key=lambda node: (bool(node["state"].get("damage")), not _has_model(node)))
    known = [(node["sources"]["model"], None) for node in undamaged_first]
    cached = [(node["sources"].get("cached"), f"{name}'s cache") for name, node in facts.items()]
    begun = [(node["sources"].get("begun"), f"{name}'s unfinished copy") for name, node in facts.items()]
    # A cache's hashes are more reliable than an unfinished copy's, but the cache must be of that copy's commit.
    commit = next((model["commit"] for model, _ in begun if model), None)
    cached = [(model, origin) for model, origin in cached if model and commit in (None, model["commit"])]
    return next((found for found in (*known, *cached, *begun) if found[0]), (None, None))


def _held(node: Facts) -> Mapping[str, StoredWeights]:
    return cast(Mapping[str, StoredWeights], node["state"]["artifacts"]["models"])


def _folder(document: Mapping[str, Json]) -> str:
    return PurePosixPath(document["model"]["path"]).name


def _uses(seat: Seat) -> Iterator[tuple[str, str]]:
    """Yield each folder that a model needs, with the reason."""
    states, suffix = [node["state"] for node in seat.facts.values()], f" ({seat.name})" * bool(seat.name)
    deployed = {_folder(document) for document in seat.documents}
    for folder in deployed:
        yield folder, ("serves" if any(state["running"] for state in states) else "is deployed, and stopped") + suffix
    histories = slot_assignment.histories(seat.facts)
    # A rollback returns to the second record, or to the first after an interrupted change.
    oldest = min((record.generation for record in records.accepted(histories)[:2]), default=0)
    earlier = {_folder(cast(Json, each.document)) for each in records.known(histories) if each.generation >= oldest}
    yield from ((folder, f"a rollback returns to it{suffix}") for folder in earlier - deployed)
    if seat.wanted:
        model, names = described(seat.facts)[0], (seat.settings.model, None)
        held = {folder: found for node in seat.facts.values() for folder, found in _held(node).items()}
        wanted = {model["id"]} if model else {each for each in held if held[each]["meta"].get("name") in names}
        yield from ((folder, f"the inventory names it{suffix}") for folder in wanted - deployed)


def _damaged_records(facts: AllFacts) -> Iterator[str]:
    for name, node in facts.items():
        for found in node["state"].get("damage", ()):
            if PurePosixPath(found["path"]).name.startswith(_RECORDS) and found["mending"] not in ("spare", "staged"):
                yield f"{found['path']} is damaged on {name}, and may name it"


def listing(settings: Settings, facts: AllFacts) -> list[Weights]:
    """List the weights on the nodes. Weights that any node needs are kept on all, since nodes may share a store."""
    reasons: dict[str, list[str]] = defaultdict(list)
    for folder, reason in (use for seat in slot_assignment.seats(settings, facts) for use in _uses(seat)):
        reasons[folder].append(reason)
    doubts = [
        *_damaged_records(facts),
        *(f"{name} was not read, and may need it" for name in settings.all_names if name not in facts),
    ]
    found = []
    for folder in sorted({folder for node in facts.values() for folder in _held(node)}):
        copies = {name: _held(node)[folder] for name, node in facts.items() if folder in _held(node)}
        meta = next((copy["meta"] for copy in copies.values() if copy["meta"]), {})
        why = reasons[folder] + [f"{name} is fetching it" for name, copy in copies.items() if copy.get("is_locked")]
        why += [f"it is a link of yours on {name}" for name, copy in copies.items() if copy.get("is_link")]
        found.append(
            Weights(
                id=folder,
                model=meta.get("name", folder),
                revision=meta.get("commit"),
                bytes=max(copy["size"] for copy in copies.values()),
                nodes=list(copies),
                incomplete_on=[name for name, copy in copies.items() if not copy["intact"]],
                in_use=bool(why or doubts),
                kept_because=why or doubts,
            )
        )
    return found


def freed(node: Facts, folders: Collection[str]) -> int:
    """Return the bytes that a node frees by deleting folders. A file with a hard link elsewhere frees nothing."""
    going = [copy for folder, copy in _held(node).items() if folder in folders]
    shared = [entry for copy in going for entry in copy.get("shared", {}).items()]
    deleted_names: Counter[str] = Counter()
    for inode, (_, _, here) in shared:
        deleted_names[inode] += here
    alone = sum(copy["size"] for copy in going) - sum(size * here for _, (size, _, here) in shared)
    return alone + sum({inode: size for inode, (size, names, _) in shared if deleted_names[inode] == names}.values())


def prunable(settings: Settings, facts: AllFacts) -> dict[str, int]:
    """Return the bytes that pruning would free on each node."""
    unused = [each.id for each in listing(settings, facts) if not each.in_use]
    return {name: freed(node, unused) for name, node in facts.items()}
