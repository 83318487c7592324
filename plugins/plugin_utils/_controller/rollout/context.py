"""The context of a rollout procedure on the controller: the run's settings, and the messages for the owner."""

from dataclasses import dataclass, field
from typing import Literal

from ....module_utils._node.rollout.batches import Scope
from ....module_utils._node.rollout.legs import Results
from ....module_utils._node.rollout.records import Surveys
from ....module_utils._node.schema.json_values import digest
from ..config.findings import Finding, Refusal, bullets
from ..config.settings import Settings
from .leaving import Question


@dataclass(frozen=True)
class Remark:
    text: str
    kind: Literal["note", "conclusion", "step_failed"] = "note"
    node: str = ""


@dataclass
class Context:
    """A procedure's settings, ids and messages.

    A procedure is replayed for each decision, so it must not print or draw random numbers by itself.
    """

    settings: Settings
    seed: str
    check_mode: bool = False
    messages: list[Remark | Finding | Question] = field(default_factory=list)  # a question can end the run

    def scope(self, slot: str) -> Scope:
        """Return the nodes of a model's procedure. Its head is the node with the only gateway, if that is present."""
        settings = self.settings
        head = next((name for name in settings.gateways if name in settings.names), settings.head.name)
        return Scope(slot, head, settings.names, settings.drain_timeout, settings.left_alone)

    def new_id(self, *purpose: str) -> str:
        """Return an id that is the same in each replay, and differs between runs and between purposes."""
        return digest([self.seed, purpose])


def all_surveys(read: Results) -> Surveys:
    """Return every node's survey. Refuse if a node could not be read."""
    if read.failures():
        raise Refusal(f"Not every node could be read, so this model was left as it is:\n{bullets(read.errors())}")
    return read.surveys()
