"""Stop a node's ranks, remove one of our services, or take gb10.cluster off the node."""

from ..schema.json_values import Json
from ..schema.slots import Slot
from ..teardown import services, teardown


def halt(check_mode: bool, staying: dict[str, str], only: list[str]) -> Json:
    return teardown.halt(staying, check_mode, only)


def prepare(check_mode: bool, confirm_timeout: int) -> Json:
    return teardown.prepare(confirm_timeout, check_mode)


def remove_watchdog(check_mode: bool, slot: str) -> Json:
    return {"changed": services.remove_watchdog(Slot(slot), check_mode)}


def remove_service(check_mode: bool, service: str) -> Json:
    return {"changed": services.REMOVE[service](check_mode)}


def remove(check_mode: bool, store: str | None, keep_models: bool, others_stay: bool) -> Json:
    return teardown.remove_all(store, keep_models, others_stay, check_mode)
