"""Store a procedure's progress in the run's scratch folder, since each Ansible task is a separate process.

A step that fails does not fail its task: Ansible would drop the node, or with `any_errors_fatal` all of them, and
nobody would be left to undo the change. Its outcome goes here, and the procedure decides what follows.
"""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ....module_utils._node.base.store import remove, write_bytes
from ....module_utils._node.rollout.legs import Entry, Leg, Procedure, Results
from ....module_utils._node.schema.json_values import Json, digest


def _save(path: Path, value: object) -> None:
    write_bytes(path, pickle.dumps(value), 0o600)


def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


class StoredResults(Results):
    """The results of a leg, which Ansible's workers for the nodes write in parallel."""

    def __init__(self, folder: Path) -> None:
        super().__init__(_load(folder / "leg"))
        self._folder = folder

    def _load(self) -> list[Entry]:
        return [_load(path) for path in self._folder.glob("*.entry")]

    def _store(self, entry: Entry) -> None:
        _save(self._folder / f"{digest([entry.index, entry.node])}.entry", entry)


class Journal:
    def __init__(self, scratch: str) -> None:
        self._folder = Path(scratch, "gb10-rollout")

    def begin(self, inputs: object) -> None:
        """Delete the previous procedure's records, and store the inputs of the next one."""
        remove(self._folder)
        self._folder.mkdir()
        _save(self._folder / "inputs", inputs)

    def inputs(self) -> Any:
        return _load(self._folder / "inputs")

    def _legs(self) -> list[Path]:
        return sorted(self._folder.glob("leg-*"))

    def present(self) -> Results:
        """Return the results of the leg that is being carried out."""
        return StoredResults(self._legs()[-1])

    def lose(self, node: str) -> None:
        (self._folder / f"lost-{digest(node)}").touch()

    def has_lost(self, node: str) -> bool:
        """Tell whether a node has stopped answering, so that it is not waited for again."""
        return (self._folder / f"lost-{digest(node)}").exists()

    def advance(self, procedure: Procedure[Json], forget: Callable[[], None]) -> Leg | Json:
        """Replay a procedure, and return its next leg or its result. `forget` clears messages already shown."""
        taken = self._legs()
        try:
            leg = next(procedure)
            for folder in taken:
                forget()
                leg = procedure.send(StoredResults(folder))
        except StopIteration as end:
            return dict(end.value)
        (folder := self._folder / f"leg-{len(taken):05}").mkdir()
        _save(folder / "leg", leg)
        return leg
