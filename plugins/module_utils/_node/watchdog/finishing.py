"""Decide how a change ends whose run was cut off. Pure: the caller takes the steps on the nodes.

The batches are those that a run would plan. The nodes do not have the inventory, so the change can go forward only if
every node has its new deployment already. Otherwise, or if the proof fails, they return to the accepted one.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ..rollout import records
from ..rollout.records import Surveys
from ..rollout.rollout import BATCH_STEPS, Rollout
from ..schema.json_values import Json
from ..schema.step_records import Note, NoteState, Outcome, Present, Recorded, Target, keys_of, requests_for
from ..schema.unit_names import UNITS

SILENCE = 180  # seconds without a step after which a run counts as dead
Take = Callable[[str, Mapping[str, Json]], dict[str, Outcome]]  # a step and each node's request, to each result


class StepError(Exception):
    """A node has taken a step, and it has failed. `restarting` names the nodes whose ranks failed a proof."""

    restarting: Collection[str] = ()


@dataclass(frozen=True)
class Standing:
    """What a node says before the watchdog takes a change over."""

    run_is_alive: bool
    stopped: bool  # by the owner


def holder_name(head: str) -> str:
    """Return how the lock names the watchdog that ends a change."""
    return f"the watchdog on {head}"


def reason_to_wait(standings: Mapping[str, Standing | None]) -> str:
    """Return why the change has to be left alone for now, or nothing. None stands for a node that does not answer."""
    answers = {name: standing for name, standing in standings.items() if standing}
    if any(standing.run_is_alive for standing in answers.values()):
        return "The watchdog waits, because a run may still be at work."
    if stopped := [name for name, standing in answers.items() if standing.stopped]:
        return f"The watchdog leaves it alone, because the ranks on {', '.join(stopped)} were stopped on purpose."
    if silent := [name for name in standings if name not in answers]:
        return f"The watchdog will end it when all nodes answer. It waits for {', '.join(silent)}."
    return ""


def _survey(note: Note, take: Take, target: Target) -> Surveys:
    results = take("survey", {name: {"units": list(UNITS), **keys_of(target)} for name in note.addresses})
    return {name: results[name]["survey"] for name in note.addresses}


def _carry_out(rollout: Rollout, take: Take) -> dict[str, Outcome]:
    """Take the steps of all batches, and return the results of the proofs."""
    proofs: dict[str, Outcome] = {}
    for batch in rollout.batches():
        watches: dict[str, Json] = {}
        for step in BATCH_STEPS:
            requests = requests_for(step, batch)
            try:
                results = take(step, {name: requests[name] | watches.get(name, {}) for name in requests})
            except StepError as error:
                error.restarting = batch["nodes"] if step == "prove" else ()
                raise
            watches = {name: {"watch": result["watch"]} for name, result in results.items() if step == "start"}
            proofs |= results if step == "prove" else {}
    return proofs


def _forward(note: Note, take: Take, surveys: Surveys) -> dict[str, Outcome]:
    wanted = {name: survey["document"] for name, survey in surveys.items() if survey["document"]}
    rollout = Rollout(
        note.head,
        list(UNITS),
        surveys,
        wanted,
        records.last_accepted(surveys),
        Present(),
        note.intent,
        note.drain_timeout,
        margin=note.margin,
        change=note.id,
    )
    return _carry_out(rollout, take)


def _back(note: Note, take: Take, base: str, restarting: Collection[str]) -> None:
    surveys = _survey(note, take, Recorded(base))
    record = next(each for each in records.known(surveys) if each.id == base)
    rollout = Rollout(
        note.head,
        list(UNITS),
        surveys,
        record.documents,
        record,
        Recorded(base),
        None,
        note.drain_timeout,
        forced=restarting,
    )
    _carry_out(rollout, take)
    take("settle", {name: {} for name in surveys})


def _end(note: Note, take: Take, say: Callable[[str], None]) -> tuple[NoteState, str]:
    surveys = _survey(note, take, Present())
    restarting: Collection[str] = ()
    if behind := [name for name, survey in surveys.items() if survey["arrived"] != note.id]:
        cause = f"The new deployment was not in place on {', '.join(behind)}."
    else:
        title = records.title(next(filter(None, (survey["document"] for survey in surveys.values()))))
        say(f"The watchdog is proving {title}.")
        try:
            proofs = _forward(note, take, surveys)
        except StepError as error:
            cause, restarting = f"The new deployment failed on {error}", error.restarting
        else:
            if note.accept:
                take("accept", {name: {**note.accept, "speed": proofs.get(name, {}).get("speed")} for name in surveys})
            return "ended", f"The watchdog has proved {title} and given it requests."
    if not (base := records.last_accepted(surveys)):
        return "gave_up", f"The watchdog has no earlier deployment to return to. {cause}"
    title = records.title(base.document)
    if obstacles := base.obstacles(list(surveys)):
        return "gave_up", f"The watchdog cannot return to {title}: {'; '.join(obstacles)}. {cause}"
    say(f"The watchdog is returning to {title}. {cause}")
    _back(note, take, base.id, restarting)
    return "ended", f"The watchdog has returned to {title}. {cause}"


def finish(note: Note, take: Take, say: Callable[[str], None]) -> tuple[NoteState, str]:
    """End the change, and return how. `say` gets the progress. After any other exception it can be called again."""
    try:
        return _end(note, take, say)
    except StepError as error:
        return "gave_up", f"The watchdog could not end it, because a step failed on {error}"
