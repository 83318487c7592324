"""Private: the controller's decisions in an update, a reboot, a restart or a start, and in lending a node."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from ..module_utils._node.base.store import read_text
from ..module_utils._node.schema import decisions, paths
from ..module_utils._node.schema.facts import Facts
from ..module_utils._node.schema.json_values import Json
from ..plugin_utils._controller.config import lock_files
from ..plugin_utils._controller.config.findings import Finding, Refusal
from ..plugin_utils._controller.maintenance import (
    boot_kernels,
    examination,
    groups,
    lending,
    packages,
    rebuilding,
    wording,
)
from ..plugin_utils._controller.plan import plan
from ..plugin_utils._controller.play import asking, from_ansible
from ..plugin_utils._controller.play.action import ControllerAction
from ..plugin_utils._controller.reports import plan_text
from ..plugin_utils._controller.rollout import leaving


def _without_module(standings: Mapping[str, Json], nodes: Iterable[str]) -> list[Finding]:
    return [each for name in nodes for each in boot_kernels.without_module(name, standings[name]["next_kernel"])]


class ActionModule(ControllerAction):
    @cached_property
    def _facts(self) -> dict[str, Facts]:
        found = from_ansible.facts(self.given["observed"], self.given.get("cables", {}), self.settings.names)
        if silent := [name for name in self.settings.names if name not in found]:
            raise Refusal(f"{', '.join(silent)} could not be read, so the run stops here.")
        return found

    @cached_property
    def _locks(self) -> lock_files.Locks:
        return lock_files.read_locks(self.settings)

    @property
    def _group(self) -> Json:
        return dict(self.given["decided"]["groups"][self.given["index"]])

    @cached_property
    def _cluster_plan(self) -> plan.Plan:
        return plan.make(self.settings, self._facts, self._locks, ())

    def _plan(self) -> Json:
        settings, facts, kind = self.settings, self._facts, self.given["kind"]
        standings, limit = from_ansible.answers(self.given["standings"], "found"), self.given["limit"]
        standings = {name: found for name, found in standings.items() if name in settings.workers}
        kernels = {name: node["host"]["kernel"] for name, node in facts.items()}
        simulations = {name: found["simulation"] for name, found in standings.items() if found["simulation"]}
        if simulations:
            self.say(packages.table(simulations))
            self.judge(map(settings.waived, packages.findings(simulations, kernels)), "Nothing was updated")
        if kind == "reboot":
            self.judge(_without_module(standings, {*(limit or standings)} & {*standings}), "Nothing was rebooted")
        here = (read_text(paths.BOOT_ID) or "").strip()
        controller = next((name for name, node in facts.items() if node["host"]["boot_id"] == here), None)
        planned = [asdict(group) for group in groups.plan(kind, settings, facts, standings, controller, limit)]
        whole = self._cluster_plan if any(group["turns"] for group in planned) else None
        if whole and whole.changes_fabric:
            raise Refusal("The fabric is not as the inventory says, so nothing was stopped. Run site.yml first.")
        edited = rebuilding.edited(settings, facts, self._locks, planned) if simulations else {}
        coming = {name: packages.new_toolchain(found) for name, found in simulations.items()}
        if any(coming.values()):
            if edited:
                raise Refusal(wording.cannot_rebuild(edited.values()))
            full = rebuilding.disk_findings(settings, facts, self._locks, planned, coming)
            self.judge(map(settings.waived, full), wording.NO_ROOM)
        if planned and kind != "start":
            question = leaving.yes_or_no(wording.outlook(kind, planned), needs_answer=False)
            if ended := asking.confirm(question, settings, self.given["caller"], self._task.check_mode):
                return ended
        common = {"firmware": settings.update_firmware, "lock_timeout": settings.dpkg_lock_timeout}
        return {
            "changed": bool(planned) and self._task.check_mode,
            "kind": kind,
            "has_news": settings.memory.has_news and bool(planned or settings.reclaim),
            "groups": planned,
            "ways_back": {name: packages.way_back(found, kernels[name]) for name, found in simulations.items()},
            "edited": list(edited),
            "reboot_timeout": settings.reboot_timeout,
            "jobs": {
                name: common | {"needs_reboot": packages.needs_reboot(found)}
                for name, found in simulations.items()
                if packages.has_work(found)
            },
        }

    def _plan_lending(self) -> Json:
        question, planned = lending.plan(self.settings, self._facts)
        ended = asking.confirm(question, self.settings, self.given["caller"], self._task.check_mode)
        is_new = planned["node"] not in decisions.under(self.settings.memory.decisions, decisions.LENT)
        return ended or planned | {"changed": is_new, "floats": bool(self.settings.api_address)}

    def _lent(self) -> Json:
        node = self.settings.lend
        self.say(
            f"{node} is lent, and keeps its release and weights. `gb10 reclaim {node}` takes it back.", "conclusion"
        )
        return {}

    def _refuse_on_errors(self, errors: Sequence[str]) -> Json:
        decided = self.given["decided"]
        if errors:
            index = self.given["index"]
            raise Refusal(wording.failure(decided["kind"], decided["groups"], index, errors, decided["ways_back"]))
        return {}

    def _judge_task(self) -> Json:
        results = self.given["results"].items()
        failed = {name: each for name, each in results if each.get("failed") or each.get("unreachable")}
        return self._refuse_on_errors(
            [f"{name}: {self.given['failure']} {each.get('msg', '')}" for name, each in failed.items()]
        )

    def _judge_nodes(self) -> Json:
        examined = from_ansible.answers(self.given["results"], "found")
        found = map(self.settings.waived, examination.findings(self.settings, self._facts, examined))
        return self._refuse_on_errors([str(each) for each in found if each.status == "fail"]) or self._judge_task()

    def _choose_reboots(self) -> Json:
        decided, standings = self.given["decided"], from_ansible.answers(self.given["standings"], "found")
        group = self._group
        needing_reboot = [name for name in standings if decided["kind"] == "update" and standings[name]["needs_reboot"]]
        nodes = [name for name in group["nodes"] if name in (*group["reboots"], *needing_reboot)]
        self._refuse_on_errors([str(each) for each in _without_module(standings, nodes)])
        ends_here = group["controller"] in nodes
        return {
            "nodes": nodes,
            "farewell": wording.controller_reboots(decided["kind"], group["controller"]) * ends_here,
        }

    def _needed(self) -> rebuilding.Needed:
        decided, group = self.given["decided"], self._group
        slots = {turn["slot"] for turn in group["turns"] if decided["kind"] == "update"} - {*decided["edited"]}
        return rebuilding.needed(self.settings, self._facts, self._locks, group["nodes"], slots)

    def _ask_nodes(self) -> Json:
        settings, facts, group = self.settings, self._facts, self._group
        whole, rebuilt, requests = self._cluster_plan, rebuilding.by_slot(self._needed()), {}
        kept = {turn["slot"] for turn in group["turns"]} - rebuilt.keys()
        for name in group["nodes"]:
            releases = examination.accepted_releases(settings, facts, kept, name)
            pings = whole.nodes[name].paths if group["turns"] else []
            requests[name] = examination.request(settings, facts[name], pings, releases)
        return {"requests": requests, "rebuilt": rebuilt}

    def _plan_rebuild(self) -> Json:
        settings, facts, nodes, needed = self.settings, self._facts, self._group["nodes"], self._needed()
        rebuild = rebuilding.stage(settings, facts, self._locks, nodes, needed)
        self._refuse_on_errors([str(each) for each in map(settings.waived, rebuild.findings) if each.status == "fail"])
        releases = sorted({release.id for _, release in needed})
        self.say(wording.rebuilding(releases, self._group))
        requests = {name: examination.request(settings, facts[name], [], releases) for name in nodes}
        return asdict(rebuild) | {"requests": requests}

    def _conclude(self) -> Json:
        decided = self.given["decided"]
        lines = [wording.success(decided["kind"], decided["groups"])]
        lines += plan_text.waiting(self._cluster_plan, self.settings) if self.settings.left_alone else []
        if decided["kind"] == "update":
            models = examination.outdated(self.settings, self._facts, self._cluster_plan)
            lines += [wording.new_release(models)] * bool(models)
        self.say("\n".join(lines), "conclusion")
        return {}

    def decide(self, task_vars: dict[str, Any]) -> dict[str, Any]:
        step: Callable[[], Json] = getattr(self, f"_{self.given['step']}")
        return step()
