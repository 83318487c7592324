from collections import Counter

from ansible_collections.gb10.cluster.plugins.module_utils._node.router.admission import Admission, Ticket
from ansible_collections.gb10.cluster.plugins.module_utils._node.router.catalogue import Catalogue, Model
from ansible_collections.gb10.cluster.plugins.module_utils._node.router.fields import Fields


class Engine:
    def __init__(self, places=8, leads=("a",), **limits):
        self.admission, self.tickets, self.places = Admission(), [], places
        self.limits = limits or {"batch": {}, "other": {}, "person": {}}
        self.ready(*leads)

    def ready(self, *leads):
        model = Model("m", "", [], [], [], {}, leads, places=self.places)
        self.known = Catalogue([model], dict.fromkeys(self.limits, ("m",)), self.limits)
        self.admission.dispatch(self.known)

    def ask(self, key, count=1, **fields):
        for _ in range(count):
            self.tickets.append(Ticket(key, "", Fields({}, **fields), lambda: None))
            self.admission.enter(self.tickets[-1], self.known)
        return self.tickets[-1]

    def end(self, ticket=None):
        ticket = ticket or next(each for each in self.tickets if each.lead)
        self.tickets.remove(ticket)
        self.admission.leave(ticket, self.known)

    def running(self):
        return Counter(ticket.key for ticket in self.tickets if ticket.lead)


def test_the_last_places_stay_free_for_a_newcomer_unless_there_is_only_one_key():
    for engine, taken in ((Engine(), 7), (Engine(256), 224), (Engine(leads="ab"), 14), (Engine(1), 1)):
        engine.ask("batch", 300)
        assert engine.running() == {"batch": taken}
        assert engine.ask("person").lead
    alone = Engine(batch={})
    alone.ask("batch", 300)
    assert (alone.running(), {ticket.priority for ticket in alone.tickets}) == ({"batch": 300}, {0})


def test_two_batches_come_to_share_the_places_and_still_leave_one():
    engine = Engine()
    engine.ask("batch", 50)
    engine.ask("other", 50)
    for _ in range(10):
        engine.end()
    assert sorted(engine.running().values()) == [3, 4]


def test_a_free_place_goes_to_the_higher_priority_and_no_key_starves():
    engine = Engine(low={"priority": "low"}, high={"priority": "high"}, usual={})
    for key in ("low", "usual", "high"):
        engine.ask(key, 40)
    for _ in range(20):
        engine.end()
    assert engine.running() == {"high": 5, "usual": 1, "low": 1}
    priorities = {ticket.key: ticket.priority for ticket in engine.tickets if ticket.lead}
    assert priorities["high"] < priorities["usual"] < priorities["low"]


def test_what_is_over_max_concurrent_waits_in_order_and_holds_nobody_else_up():
    engine = Engine(narrow={"max_concurrent": 2}, person={})
    first, _, left, next_up = (engine.ask("narrow") for _ in range(4))
    assert (engine.ask("person").lead, left.lead) == ("a", None)
    engine.end(left)
    assert next_up.lead is None
    engine.end(first)
    assert next_up.lead == "a"


def test_many_choices_take_many_places():
    engine = Engine()
    engine.ask("batch", 3, sequences=3)
    assert engine.running() == {"batch": 2}


def test_a_conversation_stays_until_its_replica_is_much_busier_or_gone():
    engine = Engine(256, "ab")

    def turn(name, is_later_turn=True):
        ticket = engine.ask("person", conversation=name, is_later_turn=is_later_turn)
        engine.admission.move(ticket, ticket.lead)
        return ticket.lead

    assert [turn("x", False), turn("y", False)] == ["a", "b"]
    assert [turn("x") for _ in range(7)] == [*"aaaaabb"]
    engine.ready("a")
    assert turn("y") == "a"


def test_those_that_wait_are_woken_when_their_model_goes():
    engine, woken = Engine(1), []
    engine.ask("batch")
    engine.admission.enter(ticket := Ticket("batch", "", Fields({}), lambda: woken.append(True)), engine.known)
    engine.ready()
    assert (woken, ticket.lead) == ([True], None)
