"""Count what a playbook run asks of each node, for any number of nodes."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from pathlib import Path

from lab.owner import Owner


@dataclass(frozen=True)
class Counts:
    """`tasks` and `ssh_commands` are by node. A task that loops or polls makes several SSH commands."""

    seconds: float
    changed: int
    changed_tasks: list[str]
    restarted: list[str]
    tasks: dict[str, int]
    ssh_commands: dict[str, int]


def counted_run(owner: Owner, playbook: str = "site.yml", *options: str) -> Counts:
    lab, before, started = owner.lab, owner.invocations(), time.monotonic()
    output = owner.play(
        playbook,
        "-vvv",  # from this level on, the connection plugin shows every command that it runs
        *options,
        fails=False,
        ANSIBLE_CALLBACK_PLUGINS=str(Path(__file__).with_name("callbacks")),
        ANSIBLE_CALLBACKS_ENABLED="remote_tasks",
    )
    seconds = time.monotonic() - started
    tasks = re.findall(r"REMOTE TASK (\S+)", output.output)
    commands = re.findall(r"<(\S+)> SSH: EXEC ", output.output)
    if not tasks or not commands:
        raise RuntimeError(f"Ansible's output shows no task or no SSH command:\n{output.output[-2000:]}")
    return Counts(
        seconds=seconds,
        changed=output.changed,
        changed_tasks=re.findall(r"CHANGED TASK (.*)", output.output),
        restarted=[node for node, now in owner.invocations().items() if now != before[node]],
        tasks={node: tasks.count(node) for node in lab.nodes},
        ssh_commands={node: commands.count(lab.address(node)) for node in lab.nodes},
    )
