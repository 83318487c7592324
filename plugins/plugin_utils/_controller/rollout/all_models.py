"""Roll out all models of a plan, one turn after another. Pure.

A model that fails does not end the run. The others get their turns, and the models stopped for it start again.
"""

from ....module_utils._node.rollout import change, procedure
from ....module_utils._node.rollout.legs import Procedure, take
from ....module_utils._node.rollout.swap import Model, Swap, Turn
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.step_records import SwapNote
from ..config.findings import Refusal, bullets
from . import report, serving
from .context import Context, Remark

_VERBS = {"gate": "Gating", "stage": "On request", "serve": "Serving", "stop": "Stopping"}
_VERBS |= {"resume": "Starting again", "retire": "Removing"}


class _Run:
    def __init__(self, run: Context, plan: Json, units: list[str]) -> None:
        self._run, self._plan, self._units = run, plan, units
        self._models = {slot: Model(**each) for slot, each in plan["turns"]["models"].items()}
        self._reports: list[tuple[Turn, Json]] = []

    def _slots(self, ok: bool, *actions: str) -> set[str]:
        """Return the slots whose turns with these actions have succeeded (if `ok`) or failed."""
        return {turn.slot for turn, found in self._reports if turn.do in actions and found["ok"] == ok}

    def _carry_out(self, turn: Turn) -> Procedure[Json]:
        run, scope = self._run, self._run.scope(turn.slot)
        match turn.do:
            case "gate" | "serve":
                is_gated = turn.slot in self._slots(True, "gate")
                return (yield from serving.serve(run, turn, self._plan, self._units, is_gated))
            case "stage":
                return (yield from serving.stage(run, turn, self._plan))
            case "stop":
                return report.of_stop((yield from change.stop(scope, needs_all_nodes=True)))
            case "retire":
                request = {"keep": serving.releases_of(self._plan)}
                done = yield from take("other", turn.slot, procedure.RETIRE.on(dict.fromkeys(scope.nodes, request)))
                if done.failures():
                    raise Refusal(f"It could not be removed:\n{bullets(done.errors())}")
                return report.UNTOUCHED
        raise ValueError(f"There is no turn {turn.do!r}.")

    def _begin(self, turn: Turn) -> None:
        self._run.messages += [Remark(f"{_VERBS[turn.do]}: {turn.title}")] * bool(turn.title)

    def _take(self, turn: Turn) -> Procedure[None]:
        self._begin(turn)
        try:
            found = yield from self._carry_out(turn)
        except Refusal as refusal:
            found = report.refused(str(refusal))
        self._reports.append((turn, found))
        is_shown = turn.do in ("serve", "stop") or self._run.settings.stage_only
        if found["ok"] and found["text"] and is_shown and not self._run.check_mode:
            text = f"{turn.title}:\n{found['text']}" if turn.title else found["text"]
            self._run.messages.append(
                Remark(text, "note" if turn.do == "stop" else "conclusion")
            )  # a stop is no conclusion, since the model may be started again

    def _announce(self, swap: Swap) -> Procedure[None]:
        """Record the swap on the nodes, so that the watchdog or a later run can restart the displaced models."""
        settings, models = self._run.settings, [self._models[slot] for slot in (*swap.displaces, *swap.displaced)]
        used = [name for each in models for name in (*each.nodes_deployed, *each.nodes_wanted * each.should_serve)]
        nodes = [name for name in settings.names if name in (*settings.gateways, *used)]
        note = SwapNote(
            id=self._run.new_id("swap"),
            intent="swap",
            head=self._run.scope("").head,
            addresses={name: [self._plan["nodes"][name]["control_address"]] for name in nodes},
            accept=None,
            drain_timeout=settings.drain_timeout,
            margin=None,
            left_alone=settings.left_alone,
            ports=sorted({each.watchdog_port for each in models}),
            displaces=swap.displaces,
            newcomers=swap.newcomers,
        )
        done = yield from take("other", "", procedure.announce_swap(note))
        if done.failures():
            raise Refusal(
                f"No model was stopped for it, since the nodes could not note that:\n{bullets(done.errors())}"
            )

    def _make_room(self, stops: list[Turn], swap: Swap) -> Procedure[dict[str, str]]:
        """Stop the models that are in the way. Return the slots that still cannot start, each with the reason."""
        try:
            if stops:
                yield from self._announce(swap.displacing())
        except Refusal as refusal:
            return dict.fromkeys(swap.displacing().displaces, str(refusal))
        for turn in stops:
            yield from self._take(turn)
        stuck = self._slots(False, "stop")
        why = "It was not started, because a model that is in its way could not be stopped."
        return {slot: why for slot, others in swap.displaces.items() if stuck & {*others}}

    def _undo(self, swap: Swap) -> Procedure[bool]:
        """Undo the parts of the swap that have failed, and tell whether that has succeeded."""
        served = {turn.slot for turn, found in self._reports if found.get("is_proved")}
        failed = {slot for slot in self._slots(False, "gate", "serve") - served if self._models[slot].should_serve}
        if failed & {*swap.displacing().displaces, *swap.displaced}:  # also undo an earlier, interrupted swap
            failed |= {slot for slot in swap.displaces if not self._models[slot].should_serve}
        attempts = yield from change.undo_swap(
            self._run.scope(""), swap, failed, lambda do, slot: self._begin(self._models[slot].turn(do))
        )
        for do, slot, attempt in attempts:
            found = report.of_stop(attempt) if do == "stop" else report.of_resume(attempt, self._run.settings.watchdog)
            self._reports.append((self._models[slot].turn(do), found))
        return not any(attempt.failures() or attempt.obstacles for _, _, attempt in attempts)

    def turns(self) -> Procedure[Json]:
        planned = self._plan["turns"]
        first, last = ([Turn(**turn) for turn in planned[part]] for part in ("first", "last"))
        for turn in (turn for turn in first if turn.do == "gate"):
            yield from self._take(turn)
        refused = self._slots(False, "gate")
        for turn in (turn for turn in first if turn.do == "stage" and turn.slot not in refused):
            yield from self._take(turn)
        coming = Swap(**planned["swap"]).after_gates(refused)
        swap = coming.joined(Swap(**planned["unfinished"] or {}))
        stops = [turn for turn in first if turn.do == "stop" and turn.slot in coming.displaced]
        why = "It was not started, because the model that is in its way stays for one that has failed its gate."
        blocked = dict.fromkeys(planned["swap"]["displaces"].keys() - coming.displaces.keys(), why)
        blocked |= yield from self._make_room(stops, swap)
        for turn in (turn for turn in first if turn.do == "serve" and turn.slot not in refused):
            if turn.slot in blocked:
                self._reports.append((turn, report.refused(blocked[turn.slot])))
            else:
                yield from self._take(turn)
        is_undone = yield from self._undo(swap)
        if is_undone and (stops or planned["unfinished"]):
            yield from take("other", "", procedure.close_swap(self._run.scope("").head, self._run.settings.names))
        for turn in last:
            if all(found["ok"] for _, found in self._reports):
                yield from self._take(turn)
        return report.of_run(self._reports)


def serve(run: Context, plan: Json, units: list[str]) -> Procedure[Json]:
    """Roll out these units of all models as planned, and return the run's report."""
    return _Run(run, plan, units).turns()
