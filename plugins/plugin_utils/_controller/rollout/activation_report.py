"""How an activation ended, for the owner and as JSON."""

from ....module_utils._node.rollout.records import title
from ....module_utils._node.schema.deployments import FromImage, Outline, origin_of
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.step_records import Decisions, Entry
from ..config import presets
from ..config.findings import bullets
from ..config.settings import Settings
from .leaving import if_gone
from .rollout_state import RolloutState


def _errors(state: RolloutState, leg: str) -> list[str]:
    return [f"{entry['node']}: {entry['result']['error']}" for entry in state.failures(leg)]


def _brief(document: Outline | None) -> Json | None:
    if not document:
        return None
    return {"vllm": document["version"], "release": document["release"], "model": document["model"]["name"]}


def _pauses(state: RolloutState) -> list[Entry]:
    admitted = [entry for leg in ("forward", "back") for entry in state.entries(leg, "admit")]
    paused = [entry for entry in admitted if entry["batch"] is not None and entry["result"].get("paused")]
    return list({(entry["leg"], entry["batch"]): entry for entry in paused}.values())  # each gateway tells of it


def _down_since(state: RolloutState) -> float | None:
    """Return when the gateway lost its last replica, if it had none before the change."""
    for entry in state.entries("forward", "survey"):
        routes = entry["result"].get("survey", {}).get("gateway", {}).values()
        if routes and all("out_for" in route for route in routes):
            return float(entry["time"] - min(route["out_for"] for route in routes))
    return None


def _downtime(state: RolloutState) -> float | None:
    """Return the seconds in which no replica took requests. An outage that the run found counts from its start."""
    pauses, since = _pauses(state), _down_since(state)
    if not pauses:
        return None
    spans = [0 if pause["result"]["covered"] else pause["result"]["paused"] or 0 for pause in pauses]
    if since is not None:
        spans[0] = max(spans[0], pauses[0]["time"] - since)
    return float(sum(spans))


def _figures(state: RolloutState, downtime: float | None) -> list[str]:
    lines = [
        f"Speed:    {found['speed']:.1f} tokens/s on {node}"
        + (f", after {found['old_speed']:.1f}" if found.get("old_speed") else "")
        for node, found in state.results("forward", "prove").items()
        if found.get("speed") and not state.failures("forward")
    ]
    if downtime is not None and _down_since(state) is not None:
        lines.append(f"Downtime: {downtime:.1f} s or more, with the time that the cluster was down before the switch")
    elif downtime is not None:
        lines.append(f"Downtime: {downtime:.1f} s" + ("" if downtime else "; the other replicas took the requests"))
    if cut := sum(
        entry["result"].get("cut", 0) for leg in ("forward", "back") for entry in state.entries(leg, "drain")
    ):
        lines.append(f"{cut} requests outlasted spark_drain_timeout and were cut off.")
    pruned = {name for found in state.results("forward", "accept").values() for name in found.get("pruned", ())}
    return lines + ([f"Removed the unused releases {', '.join(sorted(pruned))}."] if pruned else [])


def _placed(document: Outline, other: Outline) -> str:
    """Return a deployment's title, with its nodes if the other deployment has different ones."""
    same = document["cluster"] == other["cluster"]
    return title(document) + ("" if same else f" on {', '.join(document['cluster'])}")


def _success(decided: Decisions, figures: list[str]) -> list[str]:
    if decided["staging"]:
        return [f"Staged and gated: {title(decided['after'])}. To switch to it, run again without spark_stage_only."]
    if not decided["before"] or not decided["changes"] or "vllm-serve" not in decided["units"]:
        return figures
    before, after = decided["before"], decided["after"]
    return [f"Before:   {_placed(before, after)}", f"After:    {_placed(after, before)}", *figures]


def _aftermath(state: RolloutState) -> tuple[bool, str]:
    """Whether the cluster is back on what it had, and what the owner has now."""
    decided = state.decided
    if decided["leg"] == "forward" and all(entry["step"] == "accept" for entry in state.failures("forward")):
        return False, "The change was proved and serves, but not every node has stored that. Run again."
    if decided["leg"] == "forward":
        return False, "There is no earlier deployment to return to. Correct the cause and run again."
    assert decided["before"] is not None
    before = _placed(decided["before"], decided["after"])
    if obstacles := decided.get("obstacles"):
        return False, f"The cluster cannot return to {before}: {'; '.join(obstacles)}. Correct the cause and run again."
    if errors := _errors(state, "back"):
        lost = dict.fromkeys(entry["node"] for entry in state.failures("back") if entry["result"]["lost"])
        return False, (
            f"The return to {before} is not complete:\n{bullets(errors)}\nNo replica runs from mixed releases. When "
            "this is put right, site.yml tries the change again, and rollback.yml finishes the return."
            + "".join(if_gone(node, decided["after"]["cluster"]) for node in lost)
        )
    again = " The inventory still asks for the change, so the next site.yml will try it again."
    wanted = again if decided["changes"] and decided["intent"] == "change" else ""
    return True, f"Every node is back on {before}, and it has answered.{wanted}"


def chosen_version(settings: Settings) -> str | None:
    """Return the inventory's vLLM, unless something other than spark_vllm_version and spark_model decides what runs."""
    overruled = settings.runtime != "venv" or settings.recipe or settings.vllm_source or settings.vllm_lock
    return None if overruled else settings.vllm_version


def _after_rollback(decided: Decisions, version: str | None, model: str) -> str:
    after = decided["after"]
    prefix, place = ("", f" for {name} in spark_models") if (name := decided.get("model")) else ("spark_", "")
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


def _dropped(decided: Decisions) -> list[str]:
    fewer = sorted({*decided["before"]["cluster"]} - {*decided["after"]["cluster"]}) if decided["before"] else []
    return [f"{name} no longer serves. While the inventory lists it, site.yml asks to add it again." for name in fewer]


def report(state: RolloutState, version: str | None, model: str) -> Json:
    """Report how the rollout ended. `version` is what `chosen_version` gives, and `model` is the inventory's."""
    decided, downtime, errors = state.decided, _downtime(state), _errors(state, "forward")
    figures, returned = _figures(state, downtime), False
    if errors:
        returned, aftermath = _aftermath(state)
        lines = [f"{title(decided['after'])} was not accepted:", bullets(errors), aftermath, *figures]
    else:
        lines = _success(decided, figures)
        lines += (
            [_after_rollback(decided, version, model), *_dropped(decided)] if decided["intent"] == "rollback" else []
        )
    serving = decided["before"] if returned or decided["staging"] else None if errors else decided["after"]
    return {
        "ok": not errors,
        "before": _brief(decided["before"]),
        "wanted": _brief(decided["after"]),
        "after": _brief(serving),
        "staged_only": decided["staging"],
        "returned": returned,
        "downtime_seconds": downtime,
        "text": "\n".join(lines),
    }


def details(state: RolloutState) -> Json:
    """Return what the other turns of a run need to know of a rollout."""
    proofs = state.results("forward", "prove").values()
    return {
        "kind": next((proof["kind"] for proof in proofs if "kind" in proof), None),
        "had_route": any(survey["gateway"] for survey in state.surveys("forward").values()),
    }


def of_a_stop(state: RolloutState) -> Json:
    errors = _errors(state, "forward")
    lines = ["It could not be stopped:", bullets(errors)] if errors else ["It has stopped.", *_figures(state, None)]
    return {"ok": not errors, "text": "\n".join(lines)}
