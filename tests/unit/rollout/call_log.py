"""Write the calls that a run makes to its nodes as text, in the form of the files in golden/calls."""

import json
import re

# These depend on the clock, the engine or the inventory's limits, and not on the order of a change.
_VARYING = {"watch", "ready", "compiled_ago", "course", "since", "speed", "timeout", "drain_timeout", "margin"}
_VARYING |= {"units", "keep", "release", "ports", "env_of", "earlier"}


def _essentials(step, request):
    if step in ("gate", "note_gate", "retire"):
        return {}
    kept = {key: value for key, value in request.items() if key not in _VARYING}
    kept |= {key: sorted(kept[key]) for key in ("add", "addresses") if key in kept}
    kept |= {key: _essentials(key, kept[key]) for key in ("accept", "demands") if kept.get(key)}
    kept |= (
        {"displaces": {slot: [each or "first" for each in going] for slot, going in kept["displaces"].items()}}
        if "displaces" in kept
        else {}
    )
    kept |= {"wanted": bool(kept["wanted"])} if "wanted" in kept else {}
    return {key: value for key, value in kept.items() if value or key == "wanted"}


def as_text(calls):
    """Return a line for each step and request. `calls` has (step, slot, node, request), and a step's are adjacent."""
    steps = []
    for step, slot, node, request in calls:
        if not steps or steps[-1][:2] != (step, slot) or node in steps[-1][2]:
            steps.append((step, slot, {}))
        steps[-1][2][node] = json.dumps(_essentials(step, request), sort_keys=True).replace('"', "")[1:-1]
    lines = [
        f"{step}{f' [{slot}]' * bool(slot)} on {', '.join(n for n in sorted(asked) if asked[n] == words)}: {words}"
        for step, slot, asked in steps
        for words in dict.fromkeys(asked[node] for node in sorted(asked))
    ]
    text, ids = "".join(line.removesuffix(": ") + "\n" for line in lines), {}
    return re.sub(r"\b[0-9a-f]{12,16}\b", lambda found: ids.setdefault(found[0], f"#{len(ids) + 1}"), text)
