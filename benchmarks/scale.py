"""What a first run of site.yml asks of each node, and of the internet, as a cluster on a switch grows."""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass

from .counting import counted_run
from .harness import own_lab, show, verdict


@dataclass(frozen=True)
class Cost:
    head_tasks: int
    worker_tasks: int  # of the worker with the most
    fetched: int


def measure(count: int) -> Cost:
    with own_lab("scale", count, "switch") as owner:
        counts, (head, *workers) = counted_run(owner), owner.lab.nodes
        if not owner.ask():
            raise RuntimeError(f"The cluster of {count} nodes does not answer.")
        requests = owner.lab.mirror.requests()
    cost = Cost(
        head_tasks=counts.tasks[head],
        worker_tasks=max(counts.tasks[node] for node in workers),
        fetched=sum(request.bytes for request in requests),
    )
    show(f"{count} nodes: remote tasks", f"{cost.head_tasks} on the head, at most {cost.worker_tasks} on a worker")
    clients = len({request.client for request in requests})
    show(f"{count} nodes: from outside", f"{cost.fetched} bytes in {len(requests)} requests, by {clients} of the nodes")
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[2, 4, 8], choices=range(2, 17), metavar="N")
    costs = {measure(count) for count in parser.parse_args().nodes}
    return verdict("the same tasks and bytes", len(costs) == 1)


if __name__ == "__main__":
    sys.exit(main())
