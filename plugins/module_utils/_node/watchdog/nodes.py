"""Carry a procedure's steps to the nodes, through their watchdogs and under the cluster's lock."""

import contextlib
import itertools
import secrets
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from ..base import run_lock
from ..base.errors import NodeError
from ..rollout.change_note import record_from
from ..rollout.legs import Results
from ..schema.json_values import Json
from ..schema.step_records import Outcome
from . import channel, member
from .takeover import TakeoverStatus

_ASK_SECONDS = 10
_STEP_SECONDS = 2 * 3600  # a step has its own deadlines, and TCP's probes find a node that is gone


class Nodes:
    """Nodes as the watchdog on `head` reaches them. In a swap, any watchdog of a node serves for all models."""

    def __init__(
        self, head: str, addresses: Mapping[str, Sequence[str]], own: member.Member, ports: Sequence[int], of_swap: bool
    ) -> None:
        self._head, self._addresses, self._own, self._ports, self._of_swap = head, addresses, own, ports, of_swap
        self._places: dict[str, tuple[str, int]] = {}
        # A run of any release reads these keys when it finds the lock taken.
        self._holder = {"id": secrets.token_hex(6), "machine": "", "who": run_lock.watchdog_name(head)}

    def _ask(self, node: str, request: Json, timeout: float = _ASK_SECONDS) -> Json:
        if node == self._head:
            return self._own.answer(request)
        return channel.ask(self._places[node], member.key(), request, timeout)

    def status(self, node: str) -> TakeoverStatus | None:
        """Find the address and port on which a node answers, and return its status."""
        for place in itertools.product(self._addresses[node], self._ports):
            self._places[node] = place
            with contextlib.suppress(OSError, NodeError):
                found = self._ask(node, {"do": "standing", "of_swap": self._of_swap})
                return record_from(found, TakeoverStatus)
        return None

    @contextlib.contextmanager
    def locked(self, names: Collection[str], gives_way: bool = False) -> Iterator[None]:
        """Have the lock on these nodes for a block. With `gives_way`, raise if anyone else may be using it."""
        try:
            for node in sorted(names):
                self._ask(node, {"do": "seize", "holder": self._holder, "gives_way": gives_way})
            yield
        finally:
            for node in names:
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
