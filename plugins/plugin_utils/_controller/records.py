"""Which of the deployments that the nodes remember belong to the whole cluster."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...module_utils._node.store import Json
from .findings import Refusal

Surveys = Mapping[str, Json]


@dataclass(frozen=True)
class Record:
    """One accepted deployment, with each node's entry for it."""

    id: str
    generation: int
    entries: Mapping[str, Json]

    @property
    def documents(self) -> dict[str, Json]:
        return {name: entry["document"] for name, entry in self.entries.items()}

    @property
    def document(self) -> Json:
        """What all nodes' documents share can be read from any."""
        return next(iter(self.documents.values()))

    def obstacles(self, inventory: list[str]) -> list[str]:
        gone = [f"{name} has left the cluster" for name in self.document["cluster"] if name not in inventory]
        return gone + [f"{name}: {entry['obstacle']}" for name, entry in self.entries.items() if entry["obstacle"]]


def known(surveys: Surveys) -> list[Record]:
    """Every record of any node, newest first."""
    entries: dict[tuple[int, str], dict[str, Json]] = {}
    for name, survey in surveys.items():
        for entry in survey["history"]:
            entries.setdefault((entry["generation"], entry["id"]), {})[name] = entry
    return [Record(key[1], key[0], entries[key]) for key in sorted(entries, reverse=True)]


def accepted(surveys: Surveys) -> list[Record]:
    """Without those that one of their own nodes lacks, because the run died while it stored them."""
    return [
        record
        for record in known(surveys)
        if all(name in record.entries or name not in surveys for name in record.document["cluster"])
    ]


def rollback_target(surveys: Surveys) -> Record:
    """After a change that was cut off, the last accepted deployment. Otherwise the one before that."""
    unfinished = any(survey["attempt"] == "change" for survey in surveys.values())
    candidates = accepted(surveys)[0 if unfinished else 1 :]
    if not candidates:
        raise Refusal("There is no earlier deployment to return to. Nothing was changed.")
    if obstacles := candidates[0].obstacles(list(surveys)):
        raise Refusal(
            f"The earlier deployment, {title(candidates[0].document)}, cannot run any more: {'; '.join(obstacles)}. "
            "Nothing was changed. Name its version and model in the inventory and run site.yml."
        )
    return candidates[0]


def title(document: Json) -> str:
    return f"vLLM {document['version']} with {document['model']['name']} (release {document['release']})"
