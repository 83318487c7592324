"""Announce a node on its QSFP ports, and listen for the others."""

from ..network import cable_probe
from ..schema.json_values import Json


def announce(_: bool, run: str, node: str) -> Json:
    cable_probe.announce(run, node)
    return {}


def listen(_: bool, run: str, node: str) -> Json:
    return {"heard": cable_probe.listen(run, node)}
