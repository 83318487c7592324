"""The table of our systemd units. It decides what is read, checked for damage, shown and removed on a node."""

from dataclasses import dataclass
from pathlib import Path

from . import paths
from .json_values import digest


@dataclass(frozen=True)
class Unit:
    name: str
    settings: tuple[Path, ...] = ()  # the files that its role renders, each from the template of the same name
    other_files: tuple[Path, ...] = ()  # further files that belong to the unit
    per_model: bool = False
    has_data: bool = False  # in a state folder of systemd's
    is_shown: bool = True  # by `gb10 status` and `gb10 logs`


_RANKS = tuple(Unit(name, per_model=True) for name in ("ray-head", "ray-worker", "vllm-serve"))
_MONITORING = (  # their ports are numbered in this order
    Unit("gb10-metrics", (paths.METRICS_SETTINGS,), (paths.ALERT_URL,)),
    Unit("gb10-node-exporter"),
    Unit("gb10-prometheus", (paths.PROMETHEUS_SETTINGS, paths.ALERT_RULES), has_data=True),
    Unit("gb10-alertmanager", (paths.ALERTMANAGER_SETTINGS,), has_data=True),
)
_SERVICES = (  # they are removed from the last to the first
    Unit("gb10-gpu-device", is_shown=False),
    Unit("gb10-gpu-clock", is_shown=False),
    Unit("gb10-earlyoom", is_shown=False),
    Unit("gb10-firewall", (paths.FIREWALL_RULES, paths.NFTABLES_DROP_IN), is_shown=False),
    Unit("gb10-gateway", (paths.DASHBOARD,)),
    Unit("gb10-router", other_files=(paths.ETC / "gateway/routes.json",)),
    Unit("gb10-address", (paths.ADDRESS_SETTINGS,)),
    Unit("gb10-watchdog", (paths.WATCHDOG_SETTINGS,), per_model=True),
    *_MONITORING,
)
BY_NAME = {unit.name: unit for unit in (*_RANKS, *_SERVICES)}
UNITS = tuple(unit.name for unit in _RANKS)  # those that run a model
MONITORING = tuple(unit.name for unit in _MONITORING)
SERVICES = tuple(unit.name for unit in _SERVICES)
SHOWN = tuple(unit.name for unit in _SERVICES if unit.is_shown)


def monitoring_ports(first: int) -> dict[str, int]:
    return {unit: first + place for place, unit in enumerate(MONITORING)}


def container(unit: str) -> str:
    """Return the name of a unit's container. `unit` is systemd's name."""
    return f"gb10-{unit.removeprefix('gb10-')}"


def slice_of(unit: str) -> str:
    """Return the control group that marks the processes of a unit's container, which Docker keeps outside the unit.

    The slot is added after an underscore: with a dash, systemd would nest its slice inside the first slot's.
    """
    plain = next((name for name in UNITS if unit.startswith(f"{name}-")), unit)
    mark = f"_{digest(unit.removeprefix(f'{plain}-'))}" if plain != unit else ""
    return f"{container(plain)}{mark}.slice"
