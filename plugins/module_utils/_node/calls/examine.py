"""Look closely at a node, its GPU and its links."""

from ..diagnostics import check_collect, gpu_probe
from ..network import bandwidth
from ..release import fp8_fallback
from ..schema.json_values import Json
from ..schema.slots import Slot


def node(_: bool, request: Json) -> Json:
    return {"found": check_collect.examine(request)}


def start_probe(_: bool, slot: str, request: Json, script: str) -> Json:
    gpu_probe.start(Slot(slot), request, script)
    return {}


def collect_probe(_: bool) -> Json:
    return {"result": gpu_probe.collect()}


def note_failed_probes(check_mode: bool, request: Json) -> Json:
    return {"changed": fp8_fallback.note_failed_probes(request["releases"], check_mode)}


def serve_bandwidth(_: bool, request: Json) -> Json:
    bandwidth.serve(request)
    return {}


def measure_bandwidth(_: bool, request: Json) -> Json:
    return {"results": bandwidth.measure(request)}


def stop_bandwidth(_: bool) -> Json:
    bandwidth.stop()
    return {}
