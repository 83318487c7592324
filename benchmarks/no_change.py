"""What site.yml does and prints when nothing has to change, and its time beside that of the released version."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from lab.owner import Owner
from lab.situations import released

from .counting import counted_run
from .harness import own_lab, show, timed, verdict

MOST_TASKS, MOST_LINES, LIMIT = 30, 120, 0.5


def _seconds(owner: Owner, playbook: str, env: dict[str, str]) -> float:
    return timed(lambda: owner.play(playbook, fails=False, **env))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as tree,
        own_lab("no-change", arguments.nodes) as owner,
        own_lab("released", arguments.nodes) as beside,
    ):
        old = released.unpack(Path(tree), released.LAST_OF_0_1_0)
        runs = [(owner, "site.yml", {}), (beside, f"{tree}/site.yml", old)]
        for install in runs:
            _seconds(*install)
        counts, nodes = counted_run(owner), owner.lab.nodes
        lines = len(owner.play_with_defaults().output.splitlines())
        turns = [[_seconds(*run) for run in runs] for _ in range(arguments.repeats)]
    show("changed", counts.changed)
    for task in counts.changed_tasks:
        show("changed by", task)
    show("nodes with a restart", len(counts.restarted))
    for node in nodes:
        show(node, f"{counts.tasks[node]} remote tasks, {counts.ssh_commands[node]} SSH commands")
    show("lines with Ansible's default settings", lines)
    now, then = map(statistics.median, zip(*turns, strict=True))
    show("median time, taking turns", f"{now:.1f} s, and {then:.1f} s at {released.LAST_OF_0_1_0}")
    show("time / the released version's", f"{now / then:.2f}")
    is_small = counts.tasks[nodes[0]] <= MOST_TASKS and lines <= MOST_LINES
    met = not (counts.changed or counts.restarted) and is_small and now <= LIMIT * then
    return verdict(f"no change, <= {MOST_TASKS} tasks, <= {MOST_LINES} lines, <= {LIMIT}", met)


if __name__ == "__main__":
    sys.exit(main())
