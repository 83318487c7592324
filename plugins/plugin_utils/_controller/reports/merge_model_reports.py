"""Merge the reports on each model into one report on the cluster. Pure.

A node's answer has an entry for each model under `models`. With spark_model, the one model's report is used as it is.
"""

import textwrap
from collections.abc import Mapping

from ....module_utils._node.schema import decisions
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.slots import Slot
from ..config.remembered import recall
from ..config.settings import ModelSettings, Settings
from . import diagnosis, status_report
from .status_report import ON_REQUEST

STANDBY = "standby"  # the state of a model outside spark_serve
_RESTING = {STANDBY, ON_REQUEST}


def answers_on(model: str, answers: Mapping[str, Json]) -> dict[str, Json]:
    """Return each node's answer about one model."""
    return {node: answer["models"][model] for node, answer in answers.items()}


def _strays(nodes: Mapping[str, Json]) -> list[str]:
    others = dict.fromkeys(other for node in nodes.values() for other in node.get("others", ()))
    return [f"{other} is deployed, and is not in the inventory. site.yml replaces or removes it." for other in others]


def _apply_standby(view: ModelSettings, report: Json, is_halted: bool) -> Json:
    """Report a model outside spark_serve as healthy and on standby, or as a fault if it runs anyway."""
    if view.serves:
        return report
    if report["state"] in ("stopped", "not_deployed", "unknown", status_report.LENT):
        is_loadable = view.on_request and report["state"] == "stopped" and not is_halted
        return report | {"ok": True, "state": ON_REQUEST if is_loadable else STANDBY, "replicas": [], "notes": []}
    return report | {
        "ok": False,
        "notes": ["It is not among the models that serve. site.yml stops it.", *report["notes"]],
    }


def _node(name: str, reports: Mapping[str, Json], found: Json) -> Json:
    """Describe a node with the units of all its models, under the names that systemd has for them."""
    entries = {model: report["nodes"][name] for model, report in reports.items() if name in report["nodes"]}
    running = {model: entry for model, entry in entries.items() if entry["release"] and reports[model]["replicas"]}
    units: Json = {}
    for model, entry in entries.items():
        slot = Slot(found["models"][model]["slot"])
        units |= {
            slot.unit(unit): state for unit, state in entry["units"].items() if reports[model]["state"] not in _RESTING
        }
    any_model = next(iter(found["models"].values()))
    first = next(iter(running.values()), None) or status_report.describe_node(any_model | {"deployment": None})
    return first | {"units": units, "models": list(running)}


def _joined(
    settings: Settings, reports: Mapping[str, Json], nodes: Mapping[str, Json], silent: Mapping[str, str]
) -> Json:
    states = {report["state"] for report in reports.values()}
    states = states - _RESTING or states - {STANDBY} or {"stopped"}
    states = states - {status_report.LENT} or states
    state = states.pop() if len(states) == 1 else "degraded" if states & {"serving", "degraded"} else "down"
    state = "degraded" if state == "serving" and (silent or not all(each["ok"] for each in reports.values())) else state
    notes = status_report.unreachable_notes(settings, silent)
    shared = {*notes, *(note for model in reports for note in status_report.node_notes(answers_on(model, nodes)))}
    notes += [note for report in reports.values() for note in report["notes"] if note in shared]
    notes += [f"{model}: {note}" for model, each in reports.items() for note in each["notes"] if note not in shared]
    notes += _strays(nodes)
    first = min(reports.items(), key=lambda entry: entry[1]["state"] != "serving")
    return {
        "ok": state in ("serving", ON_REQUEST, status_report.LENT),
        "state": state,
        "url": next(filter(None, (report["url"] for report in reports.values())), None),
        "address_on": first[1]["address_on"],
        "model": first[0],
        "kind": first[1]["kind"],
        "models": dict(reports),
        "nodes": {
            name: _node(name, reports, nodes[name]) if name in nodes else {"reachable": False, "error": silent[name]}
            for name in settings.names
            if name in nodes or name in silent
        },
        "replicas": [each | {"model": model} for model, report in reports.items() for each in report["replicas"]],
        "notes": list(dict.fromkeys(notes)),
    }


def _with_versions(report: Json, nodes: Mapping[str, Json]) -> Json:
    """Add which version of gb10.cluster deployed each node. The cluster's version is the first node's that is known."""
    found = {name: nodes.get(name, {}).get("deployed_by") for name in report["nodes"]}
    return report | {
        "deployed_by": next(filter(None, found.values()), None),
        "nodes": {name: node | {"deployed_by": found[name]} for name, node in report["nodes"].items()},
    }


def status(settings: Settings, nodes: Mapping[str, Json], silent: Mapping[str, str]) -> Json:
    """Make the status report on the chosen models, with what was decided on the cluster."""
    known = settings.memory.decisions
    nodes = {name: node for name, node in nodes.items() if name in settings.names}
    report = _status(settings, nodes, {name: why for name, why in silent.items() if name in settings.names})
    missed = [name for name in decisions.under(known, decisions.MISSED) if name in settings.workers]
    notes = [f"{name} has missed a run. site.yml brings it up to date." for name in missed if name in nodes]
    decided = {"lent": list(settings.lent), "chosen": recall.chosen(settings), "missed": missed}
    return report | decided | {"notes": [*recall.described(settings), *notes, *report["notes"]]}


def _status(settings: Settings, nodes: Mapping[str, Json], silent: Mapping[str, str]) -> Json:
    reports = {}
    for view in settings.chosen:
        answers = answers_on(view.name, nodes)
        is_halted = any(answer.get("is_halted") for answer in answers.values())
        reports[view.name] = _apply_standby(view, status_report.make(view, answers, silent), is_halted)
    if only := reports.get(""):
        return _with_versions(only | {"notes": only["notes"] + _strays(nodes)}, nodes)
    concerned = {name for report in reports.values() for name in report["nodes"]}
    missed = {name: why for name, why in silent.items() if name in concerned or not settings.only}
    return _with_versions(_joined(settings, reports, nodes, missed), nodes)


def _statuses(case: Json) -> Json:
    return {"models": {name: each["status"] for name, each in case["models"].items()}}


def doctor(settings: Settings, cases: Mapping[str, Json], silent: Mapping[str, str], checks: Json) -> tuple[Json, str]:
    """Return the doctor's report and its text. The report's top level is the verdict on the first faulty model."""
    if not settings.entries:
        report = diagnosis.make(settings.of(""), answers_on("", cases), silent, checks)
        return report, diagnosis.text(report)
    whole = status(settings, {name: _statuses(case) for name, case in cases.items()}, silent)
    reports, unloaded = {}, {name for name, each in whole["models"].items() if each["state"] == ON_REQUEST}
    is_lent = {
        view.name: bool({*settings.lent} & {*view.all_members}) and len(view.members) < view.replica_size
        for view in settings.chosen
    }
    in_use = [view for view in settings.chosen if view.name in unloaded or (view.serves and not is_lent[view.name])]
    for view in in_use or settings.chosen:
        nodes = {*settings.gateways, *view.members}
        findings = [
            each for each in checks["findings"] if each["node"] in (None, *nodes) and each["model"] in ("", view.name)
        ]
        seen = {name: case for name, case in answers_on(view.name, cases).items() if name in nodes}
        reports[view.name] = diagnosis.make(
            view,
            seen,
            {n: why for n, why in silent.items() if n in nodes},
            {"findings": findings},
            view.name in unloaded,
        )
    model, first = min(reports.items(), key=lambda entry: entry[1]["ok"])
    ok = first["ok"] and whole["ok"] and not any(each["status"] == "fail" for each in checks["findings"])
    report = first | {"ok": ok, "model": model, "state": whole["state"], "status": whole, "models": reports}
    report |= {"findings": checks["findings"], "unreachable": list(silent)}
    texts = [f"{name}\n{textwrap.indent(diagnosis.verdict_text(each, 'It'), '  ')}" for name, each in reports.items()]
    # A failure that concerns none of these models is in no verdict, so its remedy has not been given.
    texts.append(diagnosis.remarks_text(report, remedies=first["ok"] and not ok))
    return report, "\n\n".join(texts).rstrip()
