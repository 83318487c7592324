"""Combine the nodes' histories, to find the deployments that the whole cluster has accepted."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..schema.deployments import HistorySummary, Outline
from ..schema.step_records import HasHistory, Survey

Surveys = Mapping[str, Survey]


@dataclass(frozen=True)
class Record:
    """One accepted deployment, with each node's entry for it."""

    id: str
    generation: int
    entries: Mapping[str, HistorySummary]

    @property
    def documents(self) -> dict[str, Outline]:
        return {name: entry["document"] for name, entry in self.entries.items()}

    @property
    def document(self) -> Outline:
        """Return any node's document, for the keys that are the same on all."""
        return next(iter(self.documents.values()))

    @property
    def without(self) -> set[str]:
        """The nodes of the model that had no part in it when it was accepted, such as lent ones."""
        return {name for entry in self.entries.values() for name in entry.get("without", ())} - self.entries.keys()

    def obstacles(self, inventory: Collection[str], excused: Collection[str] = ()) -> list[str]:
        """Return the reasons why the cluster cannot return to this deployment."""
        gone = [f"{name} has left the cluster" for name in self.document["cluster"] if name not in inventory]
        found = {name: entry["obstacle"] for name, entry in self.entries.items() if name not in excused}
        return gone + [f"{name}: {obstacle}" for name, obstacle in found.items() if obstacle]


def known(surveys: Mapping[str, HasHistory]) -> list[Record]:
    """Return every record of any node, newest first."""
    entries: dict[tuple[int, str], dict[str, HistorySummary]] = {}
    for name, survey in surveys.items():
        for entry in survey["history"]:
            entries.setdefault((entry["generation"], entry["id"]), {})[name] = entry
    return [Record(key[1], key[0], entries[key]) for key in sorted(entries, reverse=True)]


def accepted(surveys: Mapping[str, HasHistory]) -> list[Record]:
    """Return the records that all of their nodes have. A node lacks a record if the run died while storing it."""
    return [
        record
        for record in known(surveys)
        if all(name in record.entries or name not in surveys for name in {*record.document["cluster"]} - record.without)
    ]


def last_accepted(surveys: Mapping[str, HasHistory]) -> Record | None:
    return next(iter(accepted(surveys)), None)


def find(surveys: Mapping[str, HasHistory], record_id: str) -> Record | None:
    return next((record for record in known(surveys) if record.id == record_id), None)


def repeats_undone_change(
    undone: Mapping[str, object], present: Mapping[str, object], wanted: Mapping[str, object]
) -> bool:
    """Tell whether `wanted` repeats any of the differences between `undone` and `present`, even a missing key."""
    return any(present.get(key) != undone.get(key) == wanted.get(key) for key in {*undone, *present})


def title(document: Outline) -> str:
    return f"vLLM {document['version']} with {document['model']['name']} (release {document['release']})"
