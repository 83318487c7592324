"""What site.yml does to a cluster that needs no change."""

from __future__ import annotations

import argparse
import sys

from .counting import counted_run
from .harness import own_lab, show, verdict

LIMIT = 40


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2)
    with own_lab("no-change", parser.parse_args().nodes) as owner:
        owner.play()
        counts, nodes = counted_run(owner), owner.lab.nodes
    show("changed", counts.changed)
    for task in counts.changed_tasks:
        show("changed by", task)
    show("nodes with a restart", len(counts.restarted))
    for node in nodes:
        show(node, f"{counts.tasks[node]} remote tasks, {counts.ssh_commands[node]} SSH commands")
    show("time", f"{counts.seconds:.1f} s")
    tasks = counts.tasks[nodes[0]]
    show("remote tasks on the head / limit", f"{tasks / LIMIT:.2f}")
    return verdict(
        f"no change or restart, <= {LIMIT} tasks", not (counts.changed or counts.restarted) and tasks <= LIMIT
    )


if __name__ == "__main__":
    sys.exit(main())
