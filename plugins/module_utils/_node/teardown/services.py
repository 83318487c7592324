"""Remove a service that the inventory no longer wants on this node. Each says whether anything of it was there."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..base.systemd import remove_service
from ..base.unit_files import unit_file
from ..gateway import handover, routing
from ..host import safeguards
from ..network import firewall
from ..schema import paths
from ..schema.slots import Slot
from ..watchdog import places


def remove_watchdog(slot: Slot, check_mode: bool) -> bool:
    """Remove a model's watchdog. Its evidence stays with the other logs."""
    files = [slot.own(path) for path in (paths.WATCHDOG_SETTINGS, places.STATUS, places.RUN)]
    return remove_service(unit_file(slot.unit(places.UNIT)), files, check_mode)


def _remove_with_data(unit: str, settings: list[Path], check_mode: bool) -> bool:
    data = [Path(folder, unit) for folder in ("/var/lib", "/var/lib/private")]  # systemd's link, and its target
    return remove_service(unit_file(unit), [*settings, *data], check_mode)


# The services that all models share. Each takes `check_mode`.
REMOVE: dict[str, Callable[[bool], bool]] = {
    "gb10-alertmanager": partial(_remove_with_data, "gb10-alertmanager", [paths.ALERTMANAGER_SETTINGS]),
    "gb10-prometheus": partial(_remove_with_data, "gb10-prometheus", [paths.PROMETHEUS_SETTINGS, paths.ALERT_RULES]),
    "gb10-node-exporter": partial(remove_service, unit_file("gb10-node-exporter"), []),
    "gb10-metrics": partial(remove_service, unit_file("gb10-metrics"), [paths.METRICS_SETTINGS, paths.ALERT_URL]),
    "gb10-address": handover.remove,
    "gb10-router": partial(remove_service, unit_file("gb10-router"), [routing.PLACES.routes]),
    "gb10-gateway": routing.remove,
    "gb10-firewall": firewall.remove,
    "gb10-earlyoom": safeguards.remove_earlyoom,
    "gb10-gpu-clock": partial(remove_service, unit_file("gb10-gpu-clock"), []),
    "gb10-gpu-device": partial(remove_service, unit_file("gb10-gpu-device"), []),
    "journal": safeguards.remove_journal_settings,
}
