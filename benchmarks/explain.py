"""`gb10 explain` on large logs, against one Python regular expression that looks at every line."""

from __future__ import annotations

import argparse
import random
import re
import resource
import sys
import time
from collections.abc import Callable

from ansible_collections.gb10.cluster.plugins.plugin_utils._controller import explain

from .harness import show, verdict

RATIO = 1
_PREFIX = "2026-03-04T10:00:00+0100 spark1 vllm[7]: (APIServer pid=7) "
_BASELINE = re.compile(rb"error|exception|failed|killed", re.I)
_FAULT = b"\nRuntimeError: CUDA error: no kernel image is available\n"


def _word() -> str:
    return "".join(random.choices("ghijklmnopqrstuvwxyz", k=12))


_LOGS: dict[str, Callable[[], str]] = {
    "serving": lambda: (
        f'{_PREFIX}INFO:     192.0.2.9:{random.randrange(65536)} - "POST /v1/completions HTTP/1.1" 200\n'
    ),
    "no two lines alike": lambda: f"{_PREFIX}INFO 03-04 10:00:00 [logger.py:4] Added request {_word()}.\n",
    "every line an error": lambda: f"{_PREFIX}ERROR 03-04 10:00:00 [core.py:4] KeyError: '{_word()}'\n",
    "every line a known fault": lambda: f"{_PREFIX}NCCL WARN Call to ibv_modify_qp failed with 110, {_word()}\n",
    "one endless line": _word,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=200)
    size = parser.parse_args().mib
    ratios = []
    for name, line in _LOGS.items():
        block = "".join(line() for _ in range(2**20 // len(line()))).encode()
        start = time.process_time()
        for _ in range(5):
            for text in block.splitlines():
                _BASELINE.findall(text)
        theirs = 5 / (time.process_time() - start)
        start = time.process_time()
        scan = explain.scan(name, [*[block] * size, _FAULT])
        explain.conclude([scan])
        ours = size / (time.process_time() - start)
        ratios.append(ours / theirs if scan.events[-1].signature == "no-kernel-image" else 0)
        show(name, f"{ours:.0f} MiB/s against {theirs:.0f}, {ratios[-1]:.1f} times")
    show("peak memory of this process", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    return verdict(f">= {RATIO} times", min(ratios) >= RATIO)


if __name__ == "__main__":
    sys.exit(main())
