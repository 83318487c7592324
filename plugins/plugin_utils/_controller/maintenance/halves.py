"""A restart in two halves, between which the nodes are worked on. Both are steps of the usual rollout's batch."""

from collections.abc import Collection
from typing import Literal

from ....module_utils._node.rollout import records
from ....module_utils._node.rollout.rollout import Rollout
from ....module_utils._node.schema.step_records import AcceptRequest, NamedRelease, Present, Requests
from ....module_utils._node.schema.unit_names import UNITS
from ....module_utils._node.schema.update_records import MAINTENANCE
from ..config.settings import Settings
from ..rollout import activation
from ..rollout.rollout_state import RolloutState

Half = Literal["pause", "resume"]


def decide(
    state: RolloutState,
    settings: Settings,
    half: Half,
    nodes: Collection[str],
    keeps_speed: bool,
    rebuilt: NamedRelease | None,
) -> None:
    """Decide on the steps that take a model's replicas on these nodes out of service, or bring them back.

    A release that was `rebuilt` takes the old one's place in the accepted deployment, on these nodes.
    """
    surveys = activation.all_surveys(state, settings)
    base = records.last_accepted(surveys)
    assert base is not None
    documents = [document for name, document in base.documents.items() if name in nodes]
    release = rebuilt or NamedRelease(id=documents[0]["release"], version=documents[0]["version"])
    batch = Rollout(
        settings.head.name,
        list(UNITS),
        surveys,
        base.documents,
        base,
        Present(release if half == "resume" else None),
        MAINTENANCE,
        settings.drain_timeout,
        margin=settings.speed_margin if keeps_speed and "speed" not in settings.skip_checks else None,
        keeps_speed=True,
    ).restart_of(nodes)
    if half == "resume" or any(surveys[name]["attempt"] for name in batch["nodes"]):  # the old speed is gone by now
        batch |= {"baseline": {}, "drained_baseline": {}}
    if half == "pause":
        batch |= {"start": {}, "prove": {}, "admit": {}}
    once = Requests()
    if half == "resume" and any(document["release"] != release["id"] for document in documents):
        # Pruning is left to site.yml, which knows what is staged for the models that do not serve.
        accept = AcceptRequest(id=base.id, generation=base.generation, base=base.id, prune=False)
        once["accept"] = dict.fromkeys(batch["nodes"], accept)
    elif half == "resume":
        once["settle"] = {name: {} for name in batch["nodes"]}
    state.decide(batches=[batch], once=once)
