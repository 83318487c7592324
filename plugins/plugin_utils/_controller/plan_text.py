"""A plan in words."""

from __future__ import annotations

import json
import shlex

from ...module_utils._node.store import Json
from .plan import Plan

_JOBS = {"nccl": "NCCL", "release": "the release", "model": "the model"}


def overview(plan: Plan) -> list[str]:
    lines = [f"Topology: {plan.topology}, with {plan.head} as the head"]
    lines += [f"  {name}: {', '.join(node.addresses)}" for name, node in plan.nodes.items() if node.addresses]
    if len(plan.replicas) > 1:
        lines.append(f"Replicas: {', '.join(' + '.join(group) for group in plan.replicas)}")
    return [*lines, f"Release:  {plan.release}", f"Model:    {plan.model['name']}. {plan.split.reason}"]


def changes(plan: Plan) -> list[str]:
    lines = []
    for name, node in plan.nodes.items():
        steps = [f"install {', '.join(node.system_packages)}"] if node.system_packages else []
        steps += ["configure the fabric"] if node.fabric_change else []
        steps += [f"stage {', '.join(_JOBS[job] for job in node.jobs)}"] if node.jobs else []
        if steps:
            lines.append(f"To do on {name}: {'; '.join(steps)}")
    if "after_stop" in plan.fabric_timing.values():
        lines.append("Serving will pause from now until this run ends, because addresses that it uses have to change.")
    elif plan.pauses and not plan.stage_only and len(plan.replicas) > 1:
        lines.append("Serving goes on while that is staged. Then the replicas restart, one at a time where they can.")
    elif plan.pauses and not plan.stage_only:
        lines.append("Serving goes on while that is staged. Then it will pause for one restart of all ranks.")
    return lines


def farewell(plan: Json, inventory: str) -> str:
    """The endpoint, and a request to paste. The key itself stays out of the output."""
    body = {"model": plan["model"]["served_as"], "messages": [{"role": "user", "content": "Hello!"}]}
    return "\n".join(
        [
            f"{plan['model']['served_as']} is serving at {plan['url']}",
            "",
            f"  KEY=$(gb10 endpoint {inventory} --key)   # or, on {plan['head']}: sudo cat /etc/gb10/api-key",
            f"  curl {plan['url']}/chat/completions \\",
            '    -H "Authorization: Bearer $KEY" -H "Content-Type: application/json" \\',
            f"    -d {shlex.quote(json.dumps(body))}",
        ]
    )
