"""Apply what the nodes remember to the settings: which models serve, and which nodes are lent or away."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .....module_utils._node.rollout.on_request import Tenant, to_displace
from .....module_utils._node.schema import decisions
from .....module_utils._node.schema.decisions import LENT, MISSED, SERVE, Decisions
from .....module_utils._node.schema.facts import Recalled
from .....module_utils._node.schema.json_values import digest
from .. import memory_budget, models
from ..findings import Finding, Refusal
from ..settings import Memory, ModelSettings, Settings
from . import choice, ledger, snapshots, trees
from .ledger import Ledger


@dataclass(frozen=True)
class Answers:
    recalled: Mapping[str, Recalled]
    silent: Collection[str] = ()  # the nodes that cannot be reached, if the run may go on without them
    left_out: Collection[str] = ()  # by --limit


def _present(settings: Settings, answers: Answers, known: Decisions) -> Settings:
    """Return the settings without the nodes that are absent. A node that the others do not know cannot be away."""
    members = {name for each in answers.recalled.values() for name in each["members"]}
    marked = decisions.under(known, LENT).keys() - {settings.lend, settings.reclaim}
    lent = [name for name in settings.names if name in marked]
    unneeded = [name for name in lent if settings.gateways != [name]]
    away = [name for name in settings.names if name in answers.silent and name in members and name not in unneeded]
    for name in {settings.lend, settings.reclaim} & {*away}:
        raise Refusal(f"{name} does not answer, so nothing was changed. Switch it on, and run again.")
    nodes = tuple(node for node in settings.nodes if node.name not in (*unneeded, *away, *answers.left_out))
    if not nodes and not away:
        raise Refusal(f"This run has only nodes that are lent: {', '.join(lent)}. `gb10 reclaim` takes one back.")
    absent = tuple(node for node in settings.nodes if node not in nodes)
    return settings.everywhere(nodes=nodes, absent=absent, away=tuple(away), lent=tuple(lent)) if nodes else settings


def _findings(settings: Settings, members: Collection[str]) -> Iterator[Finding]:
    if settings.use is not None and (settings.only or settings.stage_only):
        message = "spark_use swaps models in and out, and spark_only or spark_stage_only would leave that half done."
        yield Finding("serve", "fail", message, "Run without them.")
    has_gateway = {*settings.gateways} & {*settings.names}
    for path in trees.unknown(trees.of(settings)):
        is_unneeded = ("_tls_" in path and not has_gateway) or path.split("/")[1] in settings.left_alone
        if not is_unneeded:
            message = f"The inventory leaves {path.removeprefix('vars/')} on the nodes, and none that answers has it."
            yield Finding("secrets", "fail", message, "Give its value, remove it, or restore a backup.")
    others = [name for name in settings.names if name not in members] + [*filter(None, [settings.remove])]
    if settings.left_alone and members and others:
        message = f"{', '.join(others)} cannot join or leave while {', '.join(settings.left_alone)} is away or lent."
        yield Finding("membership", "fail", message, "That changes the fabric and Ray's token on every node.")


def _afterwards(settings: Settings, known: Decisions) -> dict[str, Any]:
    """Return what ends with a run of all models: the marks of the nodes that it had, and of those that have left."""
    missed = decisions.under(known, MISSED).keys() - {*settings.left_alone}
    gone = decisions.under(known, LENT).keys() - {*settings.all_names}
    return dict.fromkeys([*(MISSED + name for name in missed), *(LENT + name for name in gone)])


def _loaded(views: Sequence[ModelSettings], gateways: Sequence[Recalled], nodes: Iterable[Recalled]) -> list[str]:
    """Return the models on request that are to run: those that do, and those that are to serve and never have.

    One that has no room beside the others is left out, so a new resident model displaces it.
    """
    has_run = {name for node in nodes for name in node.get("has_run", ())}
    wanted = [name for node in gateways for name in (*node.get("loading", ()), *node["routed"])]
    wanted += [view.name for node in gateways for view in views if view.model == node.get("unnamed")][:1]
    wanted += [view.name for view in views if view.serves and view.name not in has_run]
    tenants = {
        view.name: Tenant(memory_budget.share(view.vllm_args), view.all_members, view.on_request) for view in views
    }
    present = {view.name: tenants[view.name] for view in views if view.is_resident}
    for name in wanted:
        if name in tenants.keys() - present.keys() and tenants[name].on_request:
            present |= {name: tenants[name]} if to_displace(tenants[name], present) == [] else {}
    return [name for name, tenant in present.items() if tenant.on_request]


def apply(settings: Settings, answers: Answers, by: str = "", now: float = 0) -> Settings:
    """Return the settings that a run goes by. Its decisions are made `by` someone, at the time `now`."""
    recalled = {name: answers.recalled[name] for name in settings.names if name in answers.recalled}
    known = decisions.merged(each["decisions"] for each in recalled.values())
    settings = _present(settings, answers, known)
    tables = [recalled[name]["routed"] for name in settings.gateways if name in recalled]
    is_taken_over = settings.choice_file and SERVE not in known["entries"]
    chosen = choice.read(str(settings.choice_file)) if is_taken_over else decisions.value(known, SERVE)
    outcome = choice.decide(settings, chosen, [name for table in tables for name in table] if tables else None)
    serve = outcome.serve
    views = tuple(
        replace(view, serves=not view.on_request if serve is None else view.name in serve) for view in settings.models
    )
    loaded = _loaded(views, [recalled[name] for name in settings.gateways if name in recalled], recalled.values())
    if settings.use is None:
        views = tuple(replace(view, serves=view.name in loaded) if view.on_request else view for view in views)
    if problems := list(models.clashes(list(views))):
        raise Refusal(*problems)
    values: dict[str, Any] = {SERVE: outcome.before}
    values |= {MISSED + name: True for name in settings.left_alone if name not in answers.left_out}
    values |= {LENT + settings.reclaim: None} if settings.reclaim else {}
    ours = decisions.decide(known | {"cluster": known["cluster"] or digest([by, now])}, values, by, now)
    memory = Memory(
        decisions=ours,
        afterwards={} if settings.only else {SERVE: outcome.after} | _afterwards(settings, ours),
        has_news=bool(settings.choice_file)
        or any(recalled[n]["decisions"] != ours for n in {*settings.names} & {*recalled}),
        served=[*(name for name in outcome.served if not settings.of(name).on_request), *loaded],
        by=by,
        time=now,
    )
    members = {name for each in recalled.values() for name in each["members"]}
    notes = (*settings.notes, *outcome.notes, *_findings(settings, members))
    return replace(settings, serve=serve, models=views, notes=notes, memory=memory)


def with_record(settings: Settings, recalled: Mapping[str, Recalled], recorded: Ledger | None) -> Settings:
    """Return the settings of a run that applies its inventory, and so has the nodes record that."""
    memory, ours = settings.memory, snapshots.take(settings)
    controller = digest(
        [memory.by, sorted(os.path.realpath(source).removesuffix("/hosts.yml") for source in settings.sources)]
    )
    changes = ledger.after(recorded, ours, controller, memory.by, memory.time)
    records = {name: recalled[name].get("inventories") for name in settings.names if name in recalled}
    wanted = {
        name: {"node": name, "changes": changes, "snapshot": ours.for_node(settings, name)}
        for name, record in records.items()
        if not record or (record["node"], record["changes"]["time"]) != (name, changes["time"])
    }
    running = [each for record in records.values() if record for each in record["running"].items()]
    confirmed = {model for model, _ in running} - {model for model, name in running if name != ours.id}
    memory = replace(
        memory,
        has_news=memory.has_news or bool(wanted),
        inventories=wanted,
        confirmed=confirmed,
        undone=ledger.undone(recorded, ours, controller, settings.as_of),
        has_seen_all=ledger.has_seen_all(recorded, controller),
    )
    return replace(settings, memory=memory)


def chosen(settings: Settings) -> list[str] | None:
    """Return the models that an earlier `gb10 use` has chosen, if that choice holds."""
    holds = settings.memory.afterwards.get(SERVE, decisions.value(settings.memory.decisions, SERVE))
    return settings.serve if holds and settings.use is None else None


def described(settings: Settings) -> list[str]:
    """Say what was decided on the cluster, and by whom."""
    known = settings.memory.decisions
    lines = [f"{name} is lent, by {known['entries'][LENT + name]['by']}." for name in settings.lent]
    if names := chosen(settings):
        who = known["entries"][SERVE]["by"]
        lines.append(f"The models that serve were chosen with `gb10 use`, by {who}: {', '.join(names)}.")
    return lines
