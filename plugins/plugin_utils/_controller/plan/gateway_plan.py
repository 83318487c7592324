"""The gateway's part of the plan: HAProxy's configuration and the router's routes."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from ....module_utils._node.gateway import gateway_setup, haproxy_config
from ....module_utils._node.schema import api_routes, paths
from ....module_utils._node.schema.deployments import SlotPlan
from ....module_utils._node.schema.json_values import Json, digest
from ....module_utils._node.schema.slots import Slot
from ..config.settings import Settings
from . import keys, service_plan, templates
from .models import fairness, sharing
from .models.model_plan import ModelPlan
from .models.slot_assignment import Seat


def _route(seat: Seat, is_alone: bool) -> Json:
    view = seat.settings
    if is_alone and not seat.name:
        return {"name": service_plan.served_as(view), "slot": seat.slot, "names": [], "adapters": [], "also": []}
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


def _slot_plan(seat: Seat) -> SlotPlan:
    view = seat.settings
    return SlotPlan(
        places=fairness.places(view),
        nodes=view.all_members,
        on_request=view.on_request,
        idle_minutes=view.idle_minutes,
        watchdog_port=view.watchdog_port,
    )


def _routes(settings: Settings, seats: Sequence[Seat], control: Mapping[str, str]) -> str:
    """Return the routes. They do not depend on which of the models on request are loaded."""
    ordered = sorted(seats, key=lambda seat: (not seat.settings.is_resident, bool(seat.slot)))
    routes: Json = {
        "models": [_route(seat, len(seats) == 1) for seat in ordered],
        "slots": {seat.slot: _slot_plan(seat) for seat in seats},
        "wait": settings.api_wait,
    }
    if any(seat.settings.on_request for seat in seats):
        gateways = settings.all_names if settings.api_address else settings.gateways
        routes |= {"addresses": dict(control), "gateways": gateways, "drain_timeout": settings.drain_timeout}
    return templates.render(
        "gateway", "routes.json", routes=gateway_setup.routes_with_keys(routes, keys.rules(settings))
    )


def _replicas(planned: Mapping[str, ModelPlan]) -> dict[str, str]:
    found: dict[str, str] = {}
    for model in planned.values():
        for lead in (group[0] for group in model.replicas if model.wanted):
            address = urlsplit(model.nodes[lead].deployment["engine"]).netloc
            found[haproxy_config.qualified(Slot(model.slot), lead)] = address
    return found


def wanted(
    settings: Settings, seats: Sequence[Seat], planned: Mapping[str, ModelPlan], control: Mapping[str, str], ipv6: bool
) -> Json:
    """Return what a gateway for these models is to have, with the address of each of the `planned` replicas."""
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
        model_routes=api_routes.FOR_NAMED_KEYS,
    )
    return {
        "config": config,
        "port": settings.api_port,
        "rules": keys.rules(settings),
        "routes": _routes(settings, seats, control),
        "replicas": {} if settings.left_alone else _replicas(planned),
    }
