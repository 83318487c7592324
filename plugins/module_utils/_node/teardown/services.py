"""Remove services that the inventory no longer wants on this node. Each function returns whether it found any."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..base.systemd import remove_service
from ..base.unit_files import unit_file
from ..gateway import handover, router_unit, routing
from ..host import safeguards
from ..network import firewall
from ..schema import paths
from ..schema.slots import Slot
from ..schema.unit_names import BY_NAME, SERVICES, Unit
from ..watchdog import places


def remove_watchdog(slot: Slot, check_mode: bool) -> bool:
    """Remove a model's watchdog. Its evidence stays with the other logs."""
    files = [slot.own(path) for path in (paths.WATCHDOG_SETTINGS, places.STATUS, places.RUN)]
    return remove_service(unit_file(slot.unit(places.UNIT)), files, check_mode)


def _remove(unit: Unit, check_mode: bool) -> bool:
    data = [Path(folder, unit.name) for folder in ("/var/lib", "/var/lib/private")]  # systemd's link, and its target
    return remove_service(unit_file(unit.name), [*unit.settings, *unit.other_files, *data * unit.has_data], check_mode)


_WITH_MORE_TO_UNDO: dict[str, Callable[[bool], bool]] = {
    "gb10-address": handover.remove,
    "gb10-router": router_unit.remove,
    "gb10-gateway": routing.remove,
    "gb10-firewall": firewall.remove,
    "gb10-earlyoom": safeguards.remove_earlyoom,
}
# The services that all models share. Each takes `check_mode`.
REMOVE: dict[str, Callable[[bool], bool]] = {
    name: _WITH_MORE_TO_UNDO.get(name) or partial(_remove, BY_NAME[name])
    for name in reversed(SERVICES)
    if not BY_NAME[name].per_model
} | {"journal": safeguards.remove_journal_settings, "carrier": safeguards.remove_carrier_settings}
