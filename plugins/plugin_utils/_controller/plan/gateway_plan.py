"""The gateway's part of the plan: HAProxy's configuration and, for several models, the router's routes."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from ....module_utils._node.gateway import haproxy_config
from ....module_utils._node.schema import paths
from ....module_utils._node.schema.json_values import Json, digest
from ....module_utils._node.schema.slots import Slot
from ..config.settings import Settings
from . import keys, service_plan, templates
from .models import sharing
from .models.model_plan import ModelPlan
from .models.slot_assignment import Seat


def _route(seat: Seat) -> Json:
    view = seat.settings
    if not seat.wanted:  # the model has left the inventory, but takes requests until its turn comes
        also = [name for each in seat.documents for name in each.get("derived", {}).get(sharing.NAMES, ())]
        names, adapters, also = [seat.name or "spark_model"], [], list(dict.fromkeys([seat.title, *also]))
    else:
        names, adapters, also = (
            [view.name or "spark_model", *view.aliases],
            list(view.adapters),
            sharing.other_names(view),
        )
    return {"name": names[0], "slot": seat.slot, "names": names, "adapters": adapters, "also": also}


def _routes(settings: Settings, seats: Sequence[Seat]) -> str:
    routes = [_route(seat) for seat in sorted(seats, key=lambda seat: (not seat.settings.serves, bool(seat.slot)))]
    every = [route["name"] for route in routes]
    allowed = {name: rule["models"] or every for name, rule in keys.rules(settings).items()}
    return templates.render("gateway", "routes.json", models=routes, keys=allowed)


def _replicas(planned: Mapping[str, ModelPlan]) -> dict[str, str]:
    found: dict[str, str] = {}
    for model in planned.values():
        for lead in (group[0] for group in model.replicas if model.wanted):
            address = urlsplit(model.nodes[lead].deployment["engine"]).netloc
            found[haproxy_config.qualified(Slot(model.slot), lead)] = address
    return found


def wanted(settings: Settings, seats: Sequence[Seat], planned: Mapping[str, ModelPlan], ipv6: bool) -> Json:
    """Return what a gateway for these models is to have, with the address of each of the `planned` replicas."""
    only = seats[0]
    config = templates.render(
        "gateway",
        "haproxy.cfg",
        port=settings.api_port,
        tls=bool(settings.tls_certificate),
        ipv6=ipv6,
        metrics_port=settings.metrics_port,
        dashboard=settings.monitoring and digest(templates.render("gateway", paths.DASHBOARD.name)),
        floats=bool(settings.api_address),
        backends=sorted(haproxy_config.backend(seat.slot) for seat in seats),
        routed=len(seats) > 1,
        slot=only.slot,
        model=only.name or service_plan.served_as(only.settings),
    )
    return {
        "config": config,
        "port": settings.api_port,
        "access": {name: rule["access"] for name, rule in keys.rules(settings).items()},
        "routes": _routes(settings, seats) if len(seats) > 1 else None,
        "replicas": {} if settings.left_alone else _replicas(planned),
    }
