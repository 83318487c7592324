"""Take a group's replicas out of service, or bring them back after the work on its nodes. Pure."""

from collections.abc import Mapping, Sequence

from ....module_utils._node.rollout import change, procedure, records
from ....module_utils._node.rollout.batches import Rollout, with_whole_replicas
from ....module_utils._node.rollout.legs import Procedure, Step, take
from ....module_utils._node.rollout.records import Surveys
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.step_records import AcceptRequest, NamedRelease, Present
from ....module_utils._node.schema.unit_names import UNITS
from ....module_utils._node.schema.update_records import MAINTENANCE
from ..config.findings import Refusal
from ..rollout import report
from ..rollout.context import Context, Remark
from . import wording


def _steps(
    run: Context,
    slot: str,
    surveys: Surveys,
    nodes: Sequence[str],
    kind: str,
    resumes: bool,
    rebuilt: NamedRelease | None,
) -> list[Step]:
    scope = with_whole_replicas(run.scope(slot), surveys)
    base, settings = records.last_accepted(scope.of_ranks(surveys)), run.settings
    assert base is not None
    documents = [document for name, document in base.documents.items() if name in nodes]
    release = rebuilt or NamedRelease(id=documents[0]["release"], version=documents[0]["version"])
    compares = kind in ("update", "reboot") and "speed" not in settings.skip_checks
    rollout = Rollout(
        scope,
        list(UNITS),
        surveys,
        base.documents,
        base,
        Present(release if resumes else None),
        MAINTENANCE,
        margin=settings.speed_margin if compares else None,
        keeps_speed=True,
    )
    if not resumes:
        return procedure.pause(rollout, nodes)
    # Pruning is left to site.yml, which knows what is staged for the models that do not serve.
    accept = AcceptRequest(
        id=base.id, generation=base.generation, base=base.id, prune=False, without=sorted(base.without)
    )
    return procedure.resume(rollout, nodes, accept if any(d["release"] != release["id"] for d in documents) else None)


def for_group(
    run: Context, decided: Json, index: int, resumes: bool, rebuilt: Mapping[str, NamedRelease]
) -> Procedure[Json]:
    """Pause or resume a group's models. A `rebuilt` release replaces its slot's old release on the group's nodes."""
    kind, group = decided["kind"], decided["groups"][index]
    for slot in (turn["slot"] for turn in group["turns"]):
        done = yield from change.survey(run.scope(slot), Present())
        if not done.failures():
            steps = _steps(run, slot, done.surveys(), group["nodes"], kind, resumes, rebuilt.get(slot))
            done = yield from take("forward", slot, steps)
        if done.failures():
            raise Refusal(wording.failure(kind, decided["groups"], index, done.errors(), decided["ways_back"]))
        run.messages += map(Remark, report.speeds(done))
    return {}
