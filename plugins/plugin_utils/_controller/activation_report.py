"""How an activation ended, for the owner and as JSON."""

from __future__ import annotations

from ...module_utils._node.store import Json
from . import presets
from .findings import bullets
from .ledger import Ledger
from .records import title
from .settings import Settings


def _errors(ledger: Ledger, leg: str) -> list[str]:
    return [f"{entry['node']}: {entry['result']['error']}" for entry in ledger.failures(leg)]


def _brief(document: Json | None) -> Json | None:
    return document and {
        "vllm": document["version"],
        "release": document["release"],
        "model": document["model"]["name"],
    }


def _pauses(ledger: Ledger) -> list[Json]:
    admitted = [entry for leg in ("forward", "back") for entry in ledger.entries(leg, "admit")]
    return [entry["result"] for entry in admitted if entry["batch"] is not None and entry["result"].get("paused")]


def _figures(ledger: Ledger, downtime: float | None) -> list[str]:
    lines = [
        f"Speed:    {found['speed']:.1f} tokens/s on {node}"
        + (f", after {found['old_speed']:.1f}" if found.get("old_speed") else "")
        for node, found in ledger.results("forward", "prove").items()
        if found.get("speed") and not ledger.failures("forward")
    ]
    if downtime is not None:
        lines.append(f"Downtime: {downtime:.1f} s" + ("" if downtime else "; the other replicas took the requests"))
    if cut := sum(
        entry["result"].get("cut", 0) for leg in ("forward", "back") for entry in ledger.entries(leg, "drain")
    ):
        lines.append(f"{cut} requests outlasted spark_drain_timeout and were cut off.")
    pruned = {name for found in ledger.results("forward", "accept").values() for name in found.get("pruned", ())}
    return lines + ([f"Removed the unused releases {', '.join(sorted(pruned))}."] if pruned else [])


def _success(state: Json, figures: list[str]) -> list[str]:
    if state["staging"]:
        return [f"Staged and gated: {title(state['after'])}. To switch to it, run again without spark_stage_only."]
    if not state["before"] or not state["changes"] or "vllm-serve" not in state["units"]:
        return figures
    before, after = state["before"], state["after"]
    old, new = (f" on {', '.join(each['nodes'])}" * (before["nodes"] != after["nodes"]) for each in (before, after))
    return [f"Before:   {title(before)}{old}", f"After:    {title(after)}{new}", *figures]


def _aftermath(ledger: Ledger) -> tuple[bool, str]:
    """Whether the cluster is back on what it had, and what the owner has now."""
    state = ledger.state
    if state["leg"] == "forward" and all(entry["step"] == "accept" for entry in ledger.failures("forward")):
        return False, "The change was proved and serves, but not every node has stored that. Run again."
    if state["leg"] == "forward":
        return False, "There is no earlier deployment to return to. Correct the cause and run again."
    before = title(state["before"])
    if obstacles := state.get("obstacles"):
        return False, f"The cluster cannot return to {before}: {'; '.join(obstacles)}. Correct the cause and run again."
    if errors := _errors(ledger, "back"):
        return False, (
            f"The return to {before} is not complete:\n{bullets(errors)}\nNo replica runs from mixed releases. When "
            "this is put right, site.yml tries the change again, and rollback.yml finishes the return."
        )
    again = " The inventory still asks for the change, so the next site.yml will try it again."
    wanted = again if state["changes"] and state["intent"] == "change" else ""
    return True, f"Every node is back on {before}, and it has answered.{wanted}"


def chosen_version(settings: Settings) -> str | None:
    """The inventory's vLLM, unless something other than spark_vllm_version and spark_model decides what runs."""
    overruled = settings.runtime != "venv" or settings.recipe or settings.vllm_source or settings.vllm_lock
    return None if overruled else settings.vllm_version


def _after_rollback(state: Json, version: str | None, model: str) -> str:
    after = state["after"]
    edits = [f'spark_vllm_version: "{after["version"]}"'] * (version != after["version"])
    edits += [f"spark_model: {after['model']['name']}"] * (model != after["model"]["name"])
    # A record has the model's id, and naming that would drop the options of a preset that brought it.
    maybe_preset = after["model"]["name"] in {preset.model for preset in presets.catalogue().values()} - {model}
    if edits and version is not None and "image" not in after and not maybe_preset:
        return (
            f"The inventory still names vLLM {version} with {model}, so the next site.yml will change to that again. "
            f"To stay, set {' and '.join(edits)}."
        )
    return "The next site.yml applies the inventory again. To stay, undo the edit that you have rolled back, if any."


def report(ledger: Ledger, version: str | None, model: str) -> Json:
    """`version` is what `chosen_version` gives, and `model` is the inventory's."""
    state, pauses, errors = ledger.state, _pauses(ledger), _errors(ledger, "forward")
    downtime = sum(pause["paused"] for pause in pauses if not pause["covered"]) if pauses else None
    figures, returned = _figures(ledger, downtime), False
    if errors:
        returned, aftermath = _aftermath(ledger)
        lines = [f"{title(state['after'])} was not accepted:", bullets(errors), aftermath, *figures]
    else:
        lines = _success(state, figures)
        lines += [_after_rollback(state, version, model)] if state["intent"] == "rollback" else []
    serving = state["before"] if returned or state["staging"] else None if errors else state["after"]
    return {
        "ok": not errors,
        "before": _brief(state["before"]),
        "wanted": _brief(state["after"]),
        "after": _brief(serving),
        "staged_only": state["staging"],
        "returned": returned,
        "downtime_seconds": downtime,
        "text": "\n".join(lines),
    }
