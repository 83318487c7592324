from __future__ import annotations

DOCUMENTATION = """
module: _examine
short_description: Look closely at a node, its GPU and its links
description: Private to the roles of gb10.cluster; its arguments may change in any release.
author: The gb10.cluster contributors
"""

from ..module_utils._node.base.entry import run_module
from ..module_utils._node.diagnostics import check_collect, gpu_probe
from ..module_utils._node.network import bandwidth
from ..module_utils._node.release import fp8_fallback
from ..module_utils._node.schema.json_values import Json
from ..module_utils._node.schema.slots import Slot


def work(given: Json, check_mode: bool) -> Json:
    request = given["request"]
    match given["action"]:
        case "node":
            return {"found": check_collect.examine(request)}
        case "start_probe":
            gpu_probe.start(Slot(given["slot"]), request, given["script"])
        case "collect_probe":
            return {"result": gpu_probe.collect()}
        case "note_failed_probes":
            return {"changed": fp8_fallback.note_failed_probes(request["releases"], check_mode)}
        case "serve_bandwidth":
            bandwidth.serve(request)
        case "measure_bandwidth":
            return {"results": bandwidth.measure(request)}
        case "stop_bandwidth":
            bandwidth.stop()
        case other:
            raise ValueError(f"There is no action {other}.")
    return {}


if __name__ == "__main__":
    run_module(work, action={"required": True}, request={"type": "dict"}, slot={}, script={})
