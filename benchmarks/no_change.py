"""What site.yml does when nothing has to change, and its time beside bare pings and the released version."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from lab.owner import Owner
from lab.situations import released

from .counting import counted_run
from .harness import own_lab, show, timed, verdict

LIMIT, FLOOR_LIMIT = 30, 1.5


def _seconds(owner: Owner, playbook: str, env: dict[str, str]) -> float:
    return timed(lambda: owner.play(playbook, fails=False, **env))


def _pings(path: Path, count: int) -> str:
    """Write a playbook that, like site.yml, becomes root for each of its tasks."""
    tasks = [{"ansible.builtin.ping": None}] * count
    path.write_text(json.dumps([{"hosts": "spark", "become": True, "gather_facts": False, "tasks": tasks}]))
    return str(path)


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
        runs = [(owner, "site.yml", {}), (beside, f"{tree}/site.yml", released.unpack(Path(tree)))]
        for install in runs:
            _seconds(*install)
        counts, nodes = counted_run(owner), owner.lab.nodes
        tasks = counts.tasks[nodes[0]]
        runs.append((owner, _pings(Path(tree, "pings.yml"), tasks), {}))
        turns = [[_seconds(*run) for run in runs] for _ in range(arguments.repeats)]
    show("changed", counts.changed)
    for task in counts.changed_tasks:
        show("changed by", task)
    show("nodes with a restart", len(counts.restarted))
    for node in nodes:
        show(node, f"{counts.tasks[node]} remote tasks, {counts.ssh_commands[node]} SSH commands")
    now, then, floor = map(statistics.median, zip(*turns, strict=True))
    show("median time, taking turns", f"{now:.1f} s, and {then:.1f} s at {released.FORMAT_1}")
    show("time / the released version's", f"{now / then:.2f}")
    show(f"time / that of {tasks} pings", f"{now / floor:.2f} ({floor:.1f} s)")
    met = not (counts.changed or counts.restarted) and tasks <= LIMIT and now < then and now <= FLOOR_LIMIT * floor
    return verdict(f"no change or restart, <= {LIMIT} tasks, <= {FLOOR_LIMIT} of the pings, faster", met)


if __name__ == "__main__":
    sys.exit(main())
