"""Choose how many compilers a rank may run at once, from the memory that its model leaves free."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ..config import memory_budget
from ..config.serve_args import parse_count

_GIB = 2**30
_STEP = 8 * _GIB  # MemTotal moves a little with the kernel, and that must not restart a model
_USABLE = 5 / 6  # owners have 101 of 121.6 GiB free when vLLM begins to load
_HEAVY_JOB, _LIGHT_JOB = 8 * _GIB, 3 * _GIB
_MOST = 16  # of 20 cores


def choose(memory_total: int, weight_bytes: int, options: Mapping[str, Any]) -> int:
    """Return MAX_JOBS for a node that holds `weight_bytes` of the model. No fluctuating measurement is used.

    The heavy kernels, for experts and linear layers, compile in vLLM's profiling run, when only the weights are
    loaded. Attention kernels compile later, beside the KV cache.
    """
    total = round(memory_total / _STEP) * _STEP
    serving = memory_budget.fraction(options) * total
    with contextlib.suppress(ValueError):  # the split and the rehearsal report a bad size
        serving = max(serving, weight_bytes + parse_count(options.get("kv-cache-memory-bytes") or 0))
    usable = round(total * _USABLE)
    return max(1, int(min(_MOST, (usable - weight_bytes) // _HEAVY_JOB, (usable - serving) // _LIGHT_JOB)))
