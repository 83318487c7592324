"""Let the models that share a node load one at a time, the largest first.

An engine counts any drop in the node's free memory as its own use, so two that load together miscount. The units keep
the order themselves, so it holds in a run, after a reboot and in recovery. A model waits long only for a larger model,
or for one that waits on no other node. So models that span the same nodes cannot block each other. No model may begin
to load while the node flashes its ConnectX-7.
"""

import time
from dataclasses import dataclass
from pathlib import Path

from ..base import api, models, systemd
from ..base.store import exclusive, read_json, read_text, write_bytes, write_json
from ..host import connectx_flash
from ..schema import paths
from ..schema.deployments import Deployment
from ..schema.hardware import FLASH
from ..schema.slots import Slot
from . import deployment

_BRIEFLY = 120  # seconds to wait for a model that may itself be waiting, such as for a node that is still booting


@dataclass(frozen=True)
class StartingModel:
    """A model that has been started on this node, and does not answer yet."""

    name: str
    memory: float
    start_timeout: float
    loading: bool = False  # it has been allowed to load on this node
    unhindered: bool = False  # it has also been allowed to load on all of its other nodes


def patience(own: StartingModel, other: StartingModel) -> float:
    """Return for how many seconds `own` lets `other` go first."""
    larger = (-other.memory, other.name) < (-own.memory, own.name)
    if other.loading and (larger or other.unhindered):
        return other.start_timeout
    return _BRIEFLY if larger or other.loading else 0


def _unit(document: Deployment) -> str:
    """Return the unit whose start lets the model take this node's memory."""
    return "vllm-serve" if "vllm-serve" in document["units"] else "ray-worker"


def _file(slot: Slot, document: Deployment, name: str) -> Path:
    return deployment.started_file(slot, _unit(document)).with_name(name)


def _describe(slot: Slot, document: Deployment) -> StartingModel:
    label, turn = models.label(slot), read_json(_file(slot, document, "turn.json"))
    name, memory = (label["name"], label["memory"]) if label else (slot.name, 1.0)
    return StartingModel(name, memory, document["start_timeout"], bool(turn), bool(turn and turn["unhindered"]))


def _starting(slot: Slot) -> StartingModel | None:
    """Describe a slot's model, if it is starting."""
    if not (document := deployment.read(slot)) or _unit(document) not in document["units"]:
        return None
    (state,) = systemd.show_slot_units(slot, [_unit(document)]).values()
    if not (systemd.alive(state) or state["Job"]) or api.call(f"{document['engine']}/health", timeout=2)[0] == 200:
        return None
    return _describe(slot, document)


def waits_for(slot: Slot, document: Deployment) -> str:
    """Return the model whose start this one is waiting for, or FLASH; empty if it does not wait."""
    return read_text(_file(slot, document, "waiting")) or ""


def _note_wait(slot: Slot, document: Deployment, reason: str, words: str) -> None:
    if waits_for(slot, document) != reason:
        write_bytes(_file(slot, document, "waiting"), reason.encode())
        print(f"Waiting for {words}", flush=True)


def take_turn(slot: Slot, document: Deployment, unit: str) -> None:
    """Wait until this unit's model may load. On Ray's lead, call it once all Ray nodes have joined."""
    if unit != _unit(document):
        return
    own, began = _describe(slot, document), time.monotonic()
    while True:
        while service := connectx_flash.running():
            _note_wait(slot, document, FLASH, connectx_flash.describe(service))
            time.sleep(1)
            began = time.monotonic()
        with exclusive(paths.ETC):
            starting = filter(None, map(_starting, models.other_slots(slot)))
            ahead = [
                other.name or "spark_model" for other in starting if time.monotonic() - began < patience(own, other)
            ]
            if not ahead:
                unhindered = document["leads"] and (len(document["nodes"]) == 1 or bool(document["ray_head"]))
                write_json(_file(slot, document, "turn.json"), {"unhindered": unhindered})
                _file(slot, document, "waiting").unlink(missing_ok=True)
                return
        _note_wait(slot, document, ahead[0], f"the model {ahead[0]} to load")
        time.sleep(1)
