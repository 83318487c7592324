"""Configure HAProxy, and do a node's part in handing spark_api_address to one gateway."""

from collections.abc import Callable

from ..base import run_lock
from ..gateway import gateway_setup, handover
from ..schema.json_values import Json

_HANDOVER: dict[str, Callable[..., Json]] = {
    step.__name__: step
    for step in (handover.await_election, handover.withdraw, handover.relay, handover.give_up, handover.stand_by)
}


def configure(check_mode: bool, wanted: Json, certificate: str | None) -> Json:
    config, port, rules, replicas, routes = (wanted[key] for key in ("config", "port", "rules", "replicas", "routes"))
    return gateway_setup.apply(config, port, rules, certificate, check_mode, replicas, routes, wanted.get("node"))


def address(check_mode: bool, action: str, request: Json | None = None) -> Json:
    if check_mode:
        return {}
    with run_lock.renewing():
        return _HANDOVER[action](**request or {})
