"""Report the result of each model's turn and of the whole run, as text and as JSON."""

from collections.abc import Sequence

from ....module_utils._node.rollout.batches import Rollout
from ....module_utils._node.rollout.change import Attempt, Ending
from ....module_utils._node.rollout.legs import Entry, Results
from ....module_utils._node.rollout.records import title
from ....module_utils._node.rollout.swap import Turn
from ....module_utils._node.schema.deployments import FromImage, Outline, origin_of
from ....module_utils._node.schema.json_values import Json
from ..config import presets
from ..config.findings import bullets
from ..config.settings import ModelSettings
from .leaving import removal_advice

UNTOUCHED: Json = {"ok": True, "text": ""}


def _brief(document: Outline | None) -> Json | None:
    if not document:
        return None
    return {"vllm": document["version"], "release": document["release"], "model": document["model"]["name"]}


def _pauses(legs: Sequence[Results]) -> list[Entry]:
    """Return one entry for each time that a paused batch got requests again, although every gateway reports it."""
    paused = {
        (leg.leg.name, entry.index): entry
        for leg in legs
        for entry in leg.entries("admit")
        if leg.step(entry).batch and entry.outcome.get("paused")
    }
    return list(paused.values())


def _down_since(read: Results) -> float | None:
    """Return when the gateway lost its last replica, if the survey found it without one."""
    for entry in read.entries():
        routes = entry.outcome["survey"]["gateway"].values()
        if routes and all("out_for" in route for route in routes):
            return float(entry.time - min(route["out_for"] for route in routes))
    return None


def _downtime(read: Results, legs: Sequence[Results]) -> float | None:
    """Return the seconds in which no replica took requests. An outage that the run found counts from its start."""
    if not (pauses := _pauses(legs)):
        return None
    spans = [0 if pause.outcome["covered"] else pause.outcome["paused"] or 0 for pause in pauses]
    if (since := _down_since(read)) is not None:
        spans[0] = max(spans[0], pauses[0].time - since)
    return float(sum(spans))


def speeds(done: Results) -> list[str]:
    return [
        f"Speed:    {found['speed']:.1f} tokens/s on {node}"
        + (f", after {found['old_speed']:.1f}" if found.get("old_speed") else "")
        for node, found in done.finished("prove").items()
        if found.get("speed") and not done.failures()
    ]


def cut_off(legs: Sequence[Results]) -> list[str]:
    cut = sum(entry.outcome.get("cut", 0) for leg in legs for entry in leg.entries("drain"))
    return [f"{cut} requests outlasted spark_drain_timeout and were cut off."] * bool(cut)


def _figures(read: Results, legs: Sequence[Results]) -> list[str]:
    lines, downtime = speeds(legs[0]), _downtime(read, legs)
    if downtime is not None and _down_since(read) is not None:
        lines.append(f"Downtime: {downtime:.1f} s or more, with the time that the cluster was down before the switch")
    elif downtime is not None:
        lines.append(f"Downtime: {downtime:.1f} s" + ("" if downtime else "; the other replicas took the requests"))
    pruned = {name for found in legs[0].finished("accept").values() for name in found.get("pruned", ())}
    return lines + cut_off(legs) + [f"Removed the unused releases {', '.join(sorted(pruned))}."] * bool(pruned)


def _title_with_nodes(document: Outline, other: Outline) -> str:
    """Return a deployment's title, with its nodes if the other deployment has different ones."""
    same = document["cluster"] == other["cluster"]
    return title(document) + ("" if same else f" on {', '.join(document['cluster'])}")


def _before_and_after(rollout: Rollout) -> tuple[Outline | None, Outline]:
    return rollout.base.document if rollout.base else None, next(iter(rollout.wanted.values()))


def _state_after_failure(rollout: Rollout, ending: Ending) -> str:
    """Describe the cluster's state after a failed change, and what to do next."""
    earlier, after = _before_and_after(rollout)
    if ending.is_proved:
        return "The change was proved and serves, but not every node has stored that. Run again."
    if not (back := ending.back) or not earlier:
        return "There is no earlier deployment to return to. Correct the cause and run again."
    before = _title_with_nodes(earlier, after)
    if back.obstacles:
        return f"The cluster cannot return to {before}: {'; '.join(back.obstacles)}. Correct the cause and run again."
    if errors := back.errors():
        lost = dict.fromkeys(entry.node for entry in back.failures() if entry.outcome["lost"])
        return (
            f"The return to {before} is not complete:\n{bullets(errors)}\nNo replica runs from mixed releases. When "
            "this is put right, site.yml tries the change again, and rollback.yml finishes the return."
            + "".join(removal_advice(node, after["cluster"]) for node in lost)
        )
    again = " The inventory still asks for the change, so the next site.yml will try it again."
    return f"Every node is back on {before}, and it has answered." + again * (
        not rollout.is_base and rollout.intent == "change"
    )


def advice_after_rollback(after: Outline, settings: ModelSettings) -> str:
    """Say how the inventory has to change for a rollback to last."""
    # Unless spark_vllm_version and spark_model alone decide what runs, editing them would not do.
    overruled = settings.runtime != "venv" or settings.recipe or settings.vllm_source or settings.vllm_lock
    version, model = None if overruled else settings.vllm_version, settings.model
    prefix, place = ("", f" for {name} in spark_models") if (name := settings.name) else ("spark_", "")
    edits = [f'{prefix}vllm_version: "{after["version"]}"'] * (version != after["version"])
    edits += [f"{prefix}model: {after['model']['name']}"] * (model != after["model"]["name"])
    # A record has the model's id, and naming that would drop the options of a preset that brought it.
    maybe_preset = after["model"]["name"] in {preset.model for preset in presets.catalogue().values()} - {model}
    if edits and version is not None and not isinstance(origin_of(after), FromImage) and not maybe_preset:
        return (
            f"The inventory still names vLLM {version} with {model}, so the next site.yml asks before it returns to "
            f"that. To stay, set {' and '.join(edits)}{place}."
        )
    return "While the inventory has this change, site.yml asks before it brings it back. To stay, undo the edit."


def _dropped(before: Outline | None, after: Outline) -> list[str]:
    fewer = sorted({*before["cluster"]} - {*after["cluster"]}) if before else []
    return [f"{name} no longer serves. While the inventory lists it, site.yml asks to add it again." for name in fewer]


def _summary(rollout: Rollout, serving: Outline | None, lines: Sequence[str]) -> Json:
    before, after = _before_and_after(rollout)
    return {
        "ok": True,
        "before": _brief(before),
        "wanted": _brief(after),
        "after": _brief(serving),
        "staged_only": False,
        "returned": False,
        "downtime_seconds": None,
        "text": "\n".join(lines),
    }


def of_staging(rollout: Rollout) -> Json:
    before, after = _before_and_after(rollout)
    line = f"Staged and gated: {title(after)}. To switch to it, run again without spark_stage_only."
    return _summary(rollout, before, [line]) | {"staged_only": True}


def of_change(rollout: Rollout, read: Results, ending: Ending, settings: ModelSettings) -> Json:
    """Report a model's change. `read` has the survey that it began with."""
    (before, after), back, errors = _before_and_after(rollout), ending.back, ending.forward.errors()
    legs = [ending.forward, *(back.legs if back else ())]
    lines, returned = _figures(read, legs), bool(back and not back.obstacles and not back.failures())
    if errors:
        lines = [f"{title(after)} was not accepted:", bullets(errors), _state_after_failure(rollout, ending), *lines]
    elif before and not rollout.is_base and rollout.proves:
        lines = [
            f"Before:   {_title_with_nodes(before, after)}",
            f"After:    {_title_with_nodes(after, before)}",
            *lines,
        ]
    if rollout.intent == "rollback" and not errors:
        lines += [advice_after_rollback(after, settings), *_dropped(before, after)]
    return _summary(rollout, before if returned else None if errors else after, lines) | {
        "ok": not errors,
        "is_proved": ending.is_proved,
        "returned": returned,
        "downtime_seconds": _downtime(read, legs),
        "kind": next((proof["kind"] for proof in ending.forward.finished("prove").values() if "kind" in proof), None),
    }


def refused(reason: str) -> Json:
    return {"ok": False, "text": reason}


def of_stop(stop: Attempt) -> Json:
    if errors := stop.errors():
        return refused(f"It could not be stopped on every node:\n{bullets(errors)}")
    return {"ok": True, "text": "\n".join(["It has stopped.", *cut_off(stop.legs)])}


def of_resume(start: Attempt, has_watchdog: bool) -> Json:
    """Report the restart of a model that was stopped to make room for another."""
    if not (problems := [*start.errors(), *start.obstacles]):
        return UNTOUCHED
    waits = has_watchdog and any(entry.outcome["lost"] for entry in start.failures())
    who = "The watchdog finishes that when all nodes answer." if waits else "When this is put right, run site.yml."
    return refused(f"It was stopped to make room, and does not serve again in full:\n{bullets(problems)}\n{who}")


def of_run(turns: Sequence[tuple[Turn, Json]]) -> Json:
    """Return the run's report: that of the model that failed or changed first, with each model's under `models`."""
    served = [(turn, found) for turn, found in turns if turn.do == "serve" or (turn.do == "gate" and not found["ok"])]
    served = served or list(turns)
    ranked = sorted((found for _, found in served), key=lambda each: (each["ok"], each.get("downtime_seconds") is None))
    failures = [f"{turn.title}: " * bool(turn.title) + found["text"] for turn, found in turns if not found["ok"]]
    resumed = [f"{turn.title} serves again." for turn, found in turns if turn.do == "resume" and found["ok"]]
    return {
        **(ranked[0] if ranked else {}),
        **({"models": {turn.model: found for turn, found in served}} if any(turn.title for turn, _ in turns) else {}),
        "ok": not failures,
        "kinds": {turn.model: found["kind"] for turn, found in served if found.get("kind")},
        "text": "\n".join([*failures, *resumed]),
    }
