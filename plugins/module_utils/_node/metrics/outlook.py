"""Tell this node's router what to expect of each model, so that it knows whether a request should wait for one."""

import contextlib
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NoReturn, get_args

from ..base import models, run_lock
from ..base.errors import NodeError
from ..base.store import read_json, write_json
from ..base.unit_files import enabled_at
from ..engine import deployment, history
from ..gateway import demand
from ..gateway.demand import Outlook
from ..rollout import change_note
from ..schema import paths
from ..schema.json_values import Json
from ..schema.metrics_records import Settings
from ..schema.slots import Slot
from ..watchdog import places

Ask = Callable[[str, Json], Json]  # sends a request to a node's metrics service
_OF_THE_WATCHDOG: dict[str, Outlook] = {"stopped": "stopped", "gave_up": "gave_up", "waiting": "away"}
_ROUND_SECONDS, _ANSWER_SECONDS = 0.8, 0.2


def _is_changing(slot: Slot) -> bool:
    """Tell whether a run has stopped a replica, and it or the watchdog is going to start that again."""
    note = change_note.of_model(slot).read()
    is_open = note and note.state == "open" and not note.stopped
    return bool(history.attempt(slot) and (is_open or run_lock.holder()))


def _of_replica(slot: Slot) -> Outlook:
    if slot.own(paths.HALTED).exists():
        return "stopped"
    if _is_changing(slot):
        return "starting"
    if (enabled := enabled_at(slot.unit("vllm-serve"))) is None:
        return "idle"
    status = slot.own(places.STATUS)
    found = _OF_THE_WATCHDOG.get((read_json(status) or {}).get("state", ""))
    return found if found and status.stat().st_mtime > enabled else "starting"


def answer() -> Json:
    """Return the outlook of each replica that this node leads, and of the models that a swap is about to start."""
    led = (slot for slot in models.slots_in_use() if (document := deployment.read(slot)) and document["leads"])
    coming = swap.displaces if (swap := change_note.open_swap_of_a_run()) else ()
    return {"slots": {slot.name: _of_replica(slot) for slot in led} | dict.fromkeys(coming, "starting")}


def combined(answers: Iterable[Json]) -> dict[str, Outlook]:
    """Return the outlook of each model, from those of its replicas."""
    found = [each for answer in answers for each in answer.get("slots", {}).items() if each[1] in get_args(Outlook)]
    return dict(sorted(found, key=lambda each: -get_args(Outlook).index(each[1])))


def follow(settings: Settings, ask: Ask) -> NoReturn:
    """Keep the router's file up to date. A node that is slow to answer delays no news of the others."""
    pool, calls, answers = ThreadPoolExecutor(len(settings["nodes"])), dict[str, Future[Json]](), dict[str, Json]()
    while True:
        calls |= {node: pool.submit(ask, node, {"do": "outlook"}) for node in settings["nodes"] if node not in calls}
        wait(calls.values(), _ANSWER_SECONDS)
        for node in [node for node, call in calls.items() if call.done()]:
            answers[node] = {} if (call := calls.pop(node)).exception() else call.result()
        with contextlib.suppress(NodeError, OSError):
            if (found := combined(answers.values())) != demand.outlook():
                write_json(paths.OUTLOOK, {"slots": found})
        time.sleep(_ROUND_SECONDS)
