"""Share each model's places among the keys, and choose a replica for each request. It does no I/O.

A request waits here, and not in the engine, since the engine cannot keep a place free for someone who has yet to come.
"""

import itertools
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from .catalogue import Catalogue, Model
from .fields import Fields

_KEPT_FREE = 8  # one place in so many, and at least one
_MUCH_BUSIER = 4  # sequences
_CONVERSATIONS = 50_000
_FEW = 4  # in the engine's queue, a key's first few sequences go before all further ones
_CLASSES = {"high": -2, "normal": 0, "low": 2}


@dataclass(eq=False)
class Ticket:
    key: str
    slot: str
    fields: Fields
    wake: Callable[[], object]  # called when it has a place, or when its model has no ready replica any more
    lead: str | None = None
    priority: int = 0  # for the engine's own queue, in which the lowest goes first
    number: int = field(default_factory=itertools.count().__next__)


def _kept_free(model: Model) -> int:
    """Return how many of a replica's places are for newcomers: keys that have fewer than that in flight."""
    return max(model.places // _KEPT_FREE, 1)


class Admission:
    def __init__(self) -> None:
        self._queues: dict[tuple[str, str], OrderedDict[Ticket, None]] = {}  # by slot and key
        self._requests = Counter[str]()  # in flight, by key
        self._by_key = Counter[tuple[str, str]]()  # sequences in flight, by slot and key
        self._by_lead = Counter[tuple[str, str]]()
        self._last_used: dict[tuple[str, str], int] = {}
        self._conversations: OrderedDict[tuple[str, str], str] = OrderedDict()

    def busy_slots(self) -> set[str]:
        return {slot for (slot, _), count in self._by_key.items() if count}

    def enter(self, ticket: Ticket, known: Catalogue) -> None:
        self._queues.setdefault((ticket.slot, ticket.key), OrderedDict())[ticket] = None
        self.dispatch(known)

    def leave(self, ticket: Ticket, known: Catalogue) -> None:
        """Give up a ticket's place, in the engine or in the queue."""
        if ticket.lead is None:
            self._dequeue(ticket)
        else:
            self._count(ticket, -1)
        self.dispatch(known)

    def move(self, ticket: Ticket, lead: str) -> None:
        """Note the replica that has taken a request, which may be another than the one that was chosen."""
        self._count(ticket, -1)
        ticket.lead = lead
        self._count(ticket, 1)
        self.remember(ticket, ticket.fields.conversation)

    def remember(self, ticket: Ticket, conversation: str) -> None:
        if conversation and ticket.lead is not None:
            self._conversations[ticket.slot, conversation] = ticket.lead
            self._conversations.move_to_end((ticket.slot, conversation))
            if len(self._conversations) > _CONVERSATIONS:
                self._conversations.popitem(last=False)

    def _dequeue(self, ticket: Ticket) -> None:
        queue = self._queues.get((ticket.slot, ticket.key), OrderedDict())
        queue.pop(ticket, None)
        if not queue:
            self._queues.pop((ticket.slot, ticket.key), None)

    def _count(self, ticket: Ticket, sign: int) -> None:
        self._requests[ticket.key] += sign
        self._by_key[ticket.slot, ticket.key] += sign * ticket.fields.sequences
        self._by_lead[ticket.slot, str(ticket.lead)] += sign * ticket.fields.sequences

    def _may_start(self, ticket: Ticket, model: Model, known: Catalogue) -> bool:
        most = known.limits.get(ticket.key, {}).get("max_concurrent")
        if most and self._requests[ticket.key] >= most:
            return False
        kept_free = _kept_free(model)
        taken = sum(self._by_lead[model.slot, lead] for lead in model.ready) + ticket.fields.sequences
        is_newcomer = self._by_key[model.slot, ticket.key] < kept_free
        return is_newcomer or taken <= (model.places - kept_free) * len(model.ready) or not known.is_shared(model)

    def _replica(self, ticket: Ticket, model: Model) -> str:
        """Return the conversation's replica, unless that is gone, much busier or alone in being full."""
        load = {lead: self._by_lead[model.slot, lead] for lead in model.ready}
        idlest = min(load, key=lambda lead: (load[lead], self._last_used.get((model.slot, lead), -1)))
        own = self._conversations.get((model.slot, ticket.fields.conversation), "")
        if not ticket.fields.is_later_turn or own not in load:
            return idlest
        return idlest if load[own] - load[idlest] > _MUCH_BUSIER or load[idlest] < model.places <= load[own] else own

    def dispatch(self, known: Catalogue) -> None:
        """Start all that may start: newcomers, then by priority, by the least in flight, and by arrival."""

        def rank(ticket: Ticket) -> tuple[bool, int, int, int]:
            priority = known.limits.get(ticket.key, {}).get("priority", "normal")
            model, in_flight = known.of_slot(ticket.slot), self._by_key[ticket.slot, ticket.key]
            return bool(model and in_flight >= _kept_free(model)), _CLASSES[priority], in_flight, ticket.number

        def is_due(ticket: Ticket) -> bool:
            model = known.of_slot(ticket.slot)
            return not model or not model.ready or self._may_start(ticket, model, known)

        while ticket := min(filter(is_due, (next(iter(q)) for q in self._queues.values())), key=rank, default=None):
            self._dequeue(ticket)
            if (model := known.of_slot(ticket.slot)) and model.ready:
                _, priority, in_flight, _ = rank(ticket)
                ticket.priority = priority + (in_flight >= _FEW and known.is_shared(model))
                ticket.lead = self._replica(ticket, model)
                self._last_used[ticket.slot, ticket.lead] = ticket.number
                self._count(ticket, 1)
            ticket.wake()
