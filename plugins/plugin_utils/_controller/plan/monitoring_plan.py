"""Plan which monitoring services a node runs, and the values for their templates."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import yaml

from ....module_utils._node.gateway.haproxy_config import MAIN_KEY
from ....module_utils._node.schema import slots
from ....module_utils._node.schema.facts import Setup
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.metrics_records import Panel
from ....module_utils._node.schema.metrics_records import Settings as MetricsSettings
from ....module_utils._node.schema.unit_names import MONITORING, monitoring_ports
from ..config.findings import Finding
from ..config.settings import Settings
from ..config.variables import COLLECTION
from . import service_plan
from .models.slot_assignment import Seat


@functools.cache
def panels() -> list[Panel]:
    return list(yaml.safe_load((COLLECTION / "roles/monitoring/files/panels.yml").read_text()))


def ports(settings: Settings) -> dict[str, int]:
    """Return the port of each monitoring service that runs on any node."""
    return dict(list(monitoring_ports(settings.metrics_port).items())[: None if settings.monitoring else 1])


def units(settings: Settings, node: str) -> Sequence[str]:
    return MONITORING[: 1 if not settings.monitoring else None if node == settings.first.name else 2]


def findings(settings: Settings, node: str, has: Setup, seats: Sequence[Seat]) -> Iterator[Finding]:
    """Yield a finding for each port in use: only a warning if neither monitoring nor alerts are turned on."""
    firsts = {"engine": settings.engine_port, "ray": settings.ray_port, "watchdog": settings.watchdog_port}
    ours = {slots.port(port, seat.number): f"spark_{name}_port" for name, port in firsts.items() for seat in seats}
    ours[settings.api_port] = "spark_api_port"
    for unit in units(settings, node):
        if holder := ours.get(port := ports(settings)[unit]) or has.get("port_holders", {}).get(unit):
            message = f"{unit} cannot listen on port {port}, because {holder} has it."
            remedy = "Set spark_metrics_port to the first of four free ports."
            yield Finding(
                "ports", "fail" if settings.monitoring or settings.alert_url else "warn", message, remedy, node
            )


def values(settings: Settings, node: str, planned: Json, control: Mapping[str, str], seats: Sequence[Seat]) -> Json:
    """Return the values for the monitoring role's templates, from the node's plan and all `control` addresses."""
    metrics = MetricsSettings(
        node=node,
        port=settings.metrics_port,
        nodes=dict(control),
        halves=list(planned["interfaces"]),
        models={seat.slot: seat.name or service_plan.served_as(seat.settings) for seat in seats if seat.wanted},
        keys=[MAIN_KEY, *settings.api_keys] if node in settings.gateways else [],
        monitoring=settings.monitoring,
        panels=panels() if settings.monitoring and node == settings.first.name else [],
    )
    return {"metrics": metrics, "ports": monitoring_ports(settings.metrics_port)}
