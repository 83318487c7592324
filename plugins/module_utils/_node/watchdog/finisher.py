"""On the head: notice that a change has lost its run, take the lock on all nodes, and take the steps that end it."""

import contextlib
import secrets
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from ..base.errors import NodeError
from ..rollout import change_note
from ..schema.json_values import Json
from ..schema.step_records import Note, NoteState, Outcome
from . import channel, finishing, member, takeover
from .finishing import Standing, StepError

_ASK_SECONDS = 10
_STEP_SECONDS = 2 * 3600  # a step has its own deadlines, and TCP's probes find a node that is gone


class _Nodes:
    """The nodes of one change, reached through their watchdogs."""

    def __init__(self, note: Note, own: member.Member, port: int) -> None:
        self._note, self._own, self._port = note, own, port
        self._addresses: dict[str, str] = {}
        # A run of any release reads these keys when it finds the lock taken.
        self._holder = {"id": secrets.token_hex(6), "machine": "", "who": finishing.holder_name(note.head)}

    def _ask(self, node: str, request: Json, timeout: float = _ASK_SECONDS) -> Json:
        if node == self._note.head:
            return self._own.answer(request)
        return channel.ask((self._addresses[node], self._port), member.key(), request, timeout)

    def standing(self, node: str) -> Standing | None:
        """Find the address on which a node answers, and return what it says."""
        for address in self._note.addresses[node]:
            self._addresses[node] = address
            with contextlib.suppress(OSError, NodeError):
                found = self._ask(node, {"do": "standing"})
                return Standing(found["run_is_alive"], found["stopped"])
        return None

    def seize(self) -> None:
        for node in sorted(self._note.addresses):
            self._ask(node, {"do": "seize", "holder": self._holder})

    def let_go(self) -> None:
        for node in self._note.addresses:
            with contextlib.suppress(OSError, NodeError):
                self._ask(node, {"do": "let_go", "holder": self._holder})

    def take(self, step: str, requests: Mapping[str, Json]) -> dict[str, Outcome]:
        """Take a step on some nodes at once, and call each until it has finished or another has failed."""
        results: dict[str, Outcome] = {}
        compiled_at: dict[str, float] = {}
        alarm = threading.Event()
        order = {"do": "step", "holder": self._holder, "step": step.removeprefix("drained_")}

        def follow(node: str) -> None:
            last: Outcome = {"finished": False}
            while not last.get("finished", True):
                if last.get("next") and alarm.is_set():
                    return
                ago = time.monotonic() - compiled_at[node] if node in compiled_at else None
                request = requests[node] | {"ready": list(results), "compiled_ago": ago} | last.get("next", {})
                outcome = self._ask(node, order | {"request": request}, _STEP_SECONDS)
                if "failure" in outcome:
                    raise StepError(f"{node}: {outcome['failure']}")
                last = outcome["result"]
                for name in last.get("compiled", {}).get("nodes", ()):
                    compiled_at[name] = max(compiled_at.get(name, 0), time.monotonic() - last["compiled"]["ago"])
            results[node] = last

        with ThreadPoolExecutor(len(self._note.addresses)) as pool:
            calls = [pool.submit(follow, node) for node in requests]
            for call in calls:
                call.add_done_callback(lambda ended: alarm.set() if ended.exception() else None)
        errors = [error for call in calls if (error := call.exception())]
        if errors:  # a lost node also makes the others fail, which says nothing about the deployment
            raise min(errors, key=lambda error: isinstance(error, StepError))
        return results


class Finisher:
    """Ends a change whose run was cut off. It works in a thread, since a proof can take hours."""

    def __init__(self, own: member.Member, settings: Json) -> None:
        self._own, self._settings = own, settings
        self._work = threading.Thread()
        self._waited_at = time.monotonic()  # when there was last a reason to wait
        self._tried = ""  # the change that is not tried again before the watchdog's next start

    def round(self) -> None:
        if self._work.is_alive():
            return
        note = change_note.read()
        ours = note and note.head == self._settings["node"] and note.state != "ended" and note.id != self._tried
        if note and ours and not takeover.run_is_alive():
            self._work = threading.Thread(target=self._attend, args=[note], daemon=True)
            self._work.start()
        else:
            self._waited_at = time.monotonic()

    def _say(self, note: Note, text: str, state: NoteState = "open") -> None:
        with contextlib.suppress(OSError):  # a full disk must not keep the cluster from returning
            if not change_note.tell(note.id, state, text.partition("\n")[0]):
                return
        print(f"<{3 if state == 'gave_up' else 4}>A {note.intent} was cut off. {text}", flush=True)

    def _attend(self, note: Note) -> None:
        nodes = _Nodes(note, self._own, self._settings["port"])
        if reason := finishing.reason_to_wait({name: nodes.standing(name) for name in note.addresses}):
            self._say(note, reason)
        elif time.monotonic() - self._waited_at < self._settings["patience"]:
            # Meanwhile a run can come back, and the leads restart the ranks that have outlived a peer's reboot.
            self._say(note, "The watchdog is about to end it.")
            return
        else:
            self._take_over(note, nodes)
        self._waited_at = time.monotonic()

    def _take_over(self, note: Note, nodes: _Nodes) -> None:
        try:
            nodes.seize()
            state, text = finishing.finish(note, nodes.take, lambda text: self._say(note, text))
            self._tried = note.id
            self._say(note, text, state)
            if state == "ended":
                nodes.take("close", {name: {} for name in note.addresses if name != note.head})
        except (NodeError, OSError, StepError) as error:
            print(f"<4>The takeover of the {note.intent} was interrupted: {error}", flush=True)
        finally:
            nodes.let_go()
