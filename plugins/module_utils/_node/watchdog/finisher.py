"""Finish an interrupted change from the head: take the lock on all nodes, and send them the steps."""

import contextlib
import itertools
import secrets
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from ..base import run_lock
from ..base.errors import NodeError
from ..base.store import exclusive
from ..rollout import change_note, interrupted, legs, procedure
from ..rollout.change_note import NoteFile
from ..rollout.legs import Procedure, Results
from ..schema import paths
from ..schema.json_values import Json
from ..schema.slots import Slot
from ..schema.step_records import Note, NoteState, Outcome, SwapNote
from . import channel, member, takeover
from .takeover import TakeoverStatus

_ASK_SECONDS = 10
_STEP_SECONDS = 2 * 3600  # a step has its own deadlines, and TCP's probes find a node that is gone


class _Nodes:
    """The nodes that a note names, reached through their watchdogs. In a swap, any watchdog serves for all models."""

    def __init__(self, note: Note, own: member.Member, ports: Sequence[int]) -> None:
        self._note, self._own, self._ports = note, own, ports
        self._places: dict[str, tuple[str, int]] = {}
        # A run of any release reads these keys when it finds the lock taken.
        self._holder = {"id": secrets.token_hex(6), "machine": "", "who": run_lock.watchdog_name(note.head)}

    def _ask(self, node: str, request: Json, timeout: float = _ASK_SECONDS) -> Json:
        if node == self._note.head:
            return self._own.answer(request)
        return channel.ask(self._places[node], member.key(), request, timeout)

    def status(self, node: str) -> TakeoverStatus | None:
        """Find the address and port on which a node answers, and return its status."""
        for place in itertools.product(self._note.addresses[node], self._ports):
            self._places[node] = place
            with contextlib.suppress(OSError, NodeError):
                found = self._ask(node, {"do": "standing", "of_swap": isinstance(self._note, SwapNote)})
                return TakeoverStatus(found["run_is_alive"], found["stopped"], found.get("missed", ()))
        return None

    def seize(self) -> None:
        """Take the lock on all nodes."""
        for node in sorted(self._note.addresses):
            self._ask(node, {"do": "seize", "holder": self._holder})

    def let_go(self) -> None:
        """Release the lock on all nodes that answer."""
        for node in self._note.addresses:
            with contextlib.suppress(OSError, NodeError):
                self._ask(node, {"do": "let_go", "holder": self._holder})

    def take_step(self, results: Results, index: int) -> None:
        """Run a step on its nodes in parallel. Raise if a node is lost, since that is no fault of the deployment."""
        step, has_lost_one = results.leg.steps[index], threading.Event()
        order = {"do": "step", "holder": self._holder, "step": step.name, "slot": results.leg.slot}

        def follow(node: str) -> None:
            last: Outcome = {}
            while not last or not (last.get("finished", True) or results.has_ended() or has_lost_one.is_set()):
                try:
                    answer = self._ask(node, order | {"request": results.request(index, node, last)}, _STEP_SECONDS)
                except (OSError, NodeError):
                    has_lost_one.set()
                    raise
                last = {"error": answer["failure"], "lost": False} if "failure" in answer else answer["result"]
                last.setdefault("finished", True)
                results.record(index, node, last)

        with ThreadPoolExecutor(len(step.requests)) as pool:
            list(pool.map(follow, step.requests))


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
            nodes = _Nodes(note, self._own, note.ports if isinstance(note, SwapNote) else [self._settings["port"]])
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

    def _take_over(self, file: NoteFile[Any], note: Note, nodes: _Nodes) -> None:
        try:
            nodes.seize()
            legs.carry_out(self.ending(file, note), nodes.take_step)
        except (NodeError, OSError) as error:
            print(f"<4>The takeover of the {note.intent} was interrupted: {error}", flush=True)
            self._waited_at = time.monotonic()
        finally:
            nodes.let_go()
