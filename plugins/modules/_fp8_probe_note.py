from __future__ import annotations

DOCUMENTATION = """
module: _fp8_probe_note
short_description: Note the releases that need the CUTLASS FP8 fallback, for the next staging
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node import fp8_fallback
from ..module_utils._node.entry import run_module
from ..module_utils._node.store import Json


def work(given: Json, check_mode: bool) -> Json:
    return {"changed": fp8_fallback.note_failed_probes(given["releases"], check_mode)}


if __name__ == "__main__":
    run_module(work, releases={"type": "list", "elements": "str", "required": True})
