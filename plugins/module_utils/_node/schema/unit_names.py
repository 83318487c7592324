"""The names of our services."""

from .json_values import digest

UNITS = ("ray-head", "ray-worker", "vllm-serve")  # those that run a model
MONITORING = ("gb10-metrics", "gb10-node-exporter", "gb10-prometheus", "gb10-alertmanager")  # on ports in this order
_OTHERS = ("gateway", "router", "address", "watchdog", "firewall", "earlyoom", "gpu-clock", "gpu-device")
SERVICES = (*(f"gb10-{name}" for name in _OTHERS), *MONITORING)


def monitoring_ports(first: int) -> dict[str, int]:
    return {unit: first + place for place, unit in enumerate(MONITORING)}


def container(unit: str) -> str:
    """Return the name of a unit's container. `unit` is systemd's name."""
    return f"gb10-{unit.removeprefix('gb10-')}"


def slice_of(unit: str) -> str:
    """Return the control group that marks the processes of a unit's container, which Docker keeps outside the unit.

    A slot is not added after a dash, with which systemd would put its slice inside the first slot's.
    """
    plain = next((name for name in UNITS if unit.startswith(f"{name}-")), unit)
    mark = f"_{digest(unit.removeprefix(f'{plain}-'))}" if plain != unit else ""
    return f"{container(plain)}{mark}.slice"
