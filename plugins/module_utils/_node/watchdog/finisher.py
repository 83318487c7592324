"""Finish an interrupted change or swap, from the head."""

import contextlib
import threading
import time
from functools import partial
from typing import Any

from ..base.errors import NodeError
from ..base.store import exclusive
from ..rollout import change_note, interrupted, legs, procedure
from ..rollout.change_note import NoteFile
from ..rollout.legs import Procedure
from ..schema import paths
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..schema.step_records import LOAD, Note, NoteState, SwapNote
from . import member, takeover
from .nodes import Nodes


class Finisher:
    """Ends a change or a swap whose run was cut off. It works in a thread, since a proof can take hours."""

    def __init__(self, slot: Slot, own: member.Member, settings: Json) -> None:
        self._slot, self._own, self._settings = slot, own, settings
        self._work = threading.Thread()
        self._waited_at = time.monotonic()  # when the watchdog last had a reason to wait
        self._tried: set[str] = set()  # the notes that are not tried again before the watchdog's next start

    def _is_due(self, note: Note | None) -> bool:
        if not note or note.head != self._settings["node"] or note.state == "ended" or note.id in self._tried:
            return False
        return not isinstance(note, SwapNote) or (self._slot.name in note.slots and not change_note.is_busy(note))

    def due(self) -> NoteFile[Any] | None:
        """Return the file of the note that this watchdog has to end next."""
        files: list[NoteFile[Any]] = [change_note.of_model(self._slot), change_note.of_swap()]
        return next((file for file in files if self._is_due(file.read())), None)

    def round(self) -> None:
        if self._work.is_alive():
            return
        if self.due() and not takeover.run_is_alive():
            self._work = threading.Thread(target=self._handle_due_note, daemon=True)
            self._work.start()
        else:
            self._waited_at = time.monotonic()

    def _say(self, file: NoteFile[Any], note: Note, text: str, state: NoteState = "open") -> None:
        with contextlib.suppress(OSError):  # a full disk must not keep the cluster from returning
            if not file.tell(note.id, state, text.partition("\n")[0]):
                return
        print(f"<{3 if state == 'gave_up' else 4}>A {note.intent} was cut off. {text}", flush=True)

    def _handle_due_note(self) -> None:
        """End the due change or swap, or log why not. The models' watchdogs share the locks, so they take turns."""
        paths.TAKEOVER.mkdir(parents=True, exist_ok=True)
        with exclusive(paths.TAKEOVER):
            if not (file := self.due()) or not (note := file.read()):
                return
            ports = note.ports if isinstance(note, SwapNote) else [self._settings["port"]]
            nodes = Nodes(note.head, note.addresses, self._own, ports, of_swap=isinstance(note, SwapNote))
            if reason := takeover.reason_to_wait(note.head, {name: nodes.status(name) for name in note.addresses}):
                self._say(file, note, reason)
                self._waited_at = time.monotonic()
            elif time.monotonic() - self._waited_at < self._settings["patience"]:
                # Meanwhile a run can come back, and the leads restart the ranks that have outlived a peer's reboot.
                self._say(file, note, "The watchdog is about to end it.")
            else:
                self._take_over(file, note, nodes)

    def ending(self, file: NoteFile[Any], note: Note) -> Procedure[None]:
        """Return the procedure that ends a note's change or swap and records the outcome."""
        say, is_swap = partial(self._say, file, note), isinstance(note, SwapNote)
        if isinstance(note, SwapNote):
            state, text = yield from interrupted.end_swap(note, say)
        else:
            state, text = yield from interrupted.end_change(note, self._slot.name, say)
        self._tried.add(note.id)
        say(text, state)
        if state == "ended":  # the head keeps a model's note, for `gb10 status`
            others = [name for name in note.addresses if name != note.head]
            closing = procedure.close_swap(note.head, others) if is_swap else procedure.close(others)
            yield from legs.take("other", self._slot.name, closing)

    def _take_over(self, file: NoteFile[Any], note: Note, nodes: Nodes) -> None:
        try:
            with nodes.locked(note.addresses, gives_way=note.intent == LOAD):
                legs.carry_out(self.ending(file, note), nodes.take_step)
        except (NodeError, OSError) as error:
            print(f"<4>The takeover of the {note.intent} was interrupted: {error}", flush=True)
            self._waited_at = time.monotonic()
