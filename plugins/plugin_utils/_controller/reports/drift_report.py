"""Report how the nodes differ from their lock, from the plan and from each other. Pure."""

import difflib
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import yaml

from ....module_utils._node.diagnostics.observe_software import masked
from ....module_utils._node.drift.drift_lock import normal
from ....module_utils._node.schema.deployments import Deployment, UnitSpec
from ....module_utils._node.schema.facts import Facts, Network
from ....module_utils._node.schema.hardware import PORT_OF
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.slots import Slot
from ..config.findings import Finding, Status
from . import drift_table
from .drift_table import UNKNOWN

_SITE = "Run site.yml."
_UPDATE = "Bring all nodes to the same system update, and reboot them."
_HARMLESS = ("duplicate", "editable")
_VERSIONS = ("changed", "missing", "extra")


@dataclass
class Report:
    names: list[str]
    findings: list[Finding] = field(default_factory=list)
    rows: list[Json] = field(default_factory=list)

    def table(self) -> str:
        return drift_table.render(self.names, self.rows)

    def add(
        self, item: str, values: Mapping[str, str], status: Status, remedy: str, expected: str | None = None
    ) -> None:
        """Record an item if it differs. `values` has the nodes that it applies to."""
        if found := drift_table.row(item, values, expected):
            self.rows.append({**found, "status": status})
            for node in found["odd"] or [None]:
                self.findings.append(Finding("drift", status, drift_table.sentence(found), remedy, node))


def _packages(report: Report, releases: Mapping[str, Json]) -> None:
    drifts = {name: each["drift"] for name, each in releases.items() if each["drift"]}
    same_lock = len({releases[name]["lock_sha256"] for name in drifts}) == 1
    for package in sorted(
        {package for each in drifts.values() for package in each["packages"]} | _differing_packages(drifts)
    ):
        own = {name: [d for d in each["differences"] if d["package"] == package] for name, each in drifts.items()}
        values = {name: each["packages"].get(package, "absent") for name, each in drifts.items()}
        faults = {name: d for name in own for d in own[name] if d["kind"] in _VERSIONS}
        if faults:
            expected = " or ".join(sorted({_locked_version(fault) for fault in faults.values()}))
            status = _severity([fault["kind"] for fault in faults.values()])
            found = {"item": f"package {package}", "values": values, "expected": expected, "odd": list(faults)}
            report.rows.append({**found, "status": status})
        elif len({normal(version) for version in values.values()}) > 1:
            # With different locks, the lock's own row is the failure, and these rows are its details.
            report.add(f"package {package}", values, "fail" if same_lock else "warn", _SITE)
        others = {name: [d for d in own[name] if d["kind"] not in _VERSIONS] for name in own}
        if kinds := [d["kind"] for each in others.values() for d in each]:
            states = {name: ", ".join(map(_state, each)) or "intact" for name, each in others.items()}
            found = drift_table.row(f"files of {package}", states, "intact") or {}
            report.rows.append({**found, "status": _severity(kinds)})
        for name, each in own.items():
            report.findings += [Finding("drift", _severity([d["kind"]]), d["message"], _SITE, name) for d in each]


def _differing_packages(drifts: Mapping[str, Json]) -> set[str]:
    return {found["package"] for each in drifts.values() for found in each["differences"]}


def _locked_version(fault: Json) -> str:
    return "absent" if fault["kind"] == "extra" else fault["expected"] or "present"


def _state(found: Json) -> str:
    more = f" (+{found['count'] - 1})" if found.get("count", 1) > 1 else ""
    return (
        " ".join([found["kind"], *(path.rpartition("site-packages/")[2] for path in found.get("files", [])[:1])]) + more
    )


def _severity(kinds: Sequence[str]) -> Status:
    return "warn" if all(kind in _HARMLESS for kind in kinds) else "fail"


def _planned(wanted: Mapping[str, Deployment], pick: Callable[[Deployment], str | None]) -> str | None:
    values = {pick(each) for each in wanted.values() if each}
    return values.pop() if len(values) == 1 else None


def _against_plan(report: Report, item: str, values: Mapping[str, str], planned: str | None) -> None:
    """Compare an item with the plan. Nodes that agree with each other still serve, so they only get a warning."""
    if any(value != "none" for value in values.values()):
        report.add(item, values, "fail" if len(set(values.values())) > 1 else "warn", _SITE, planned)


def _release(report: Report, software: Mapping[str, Json], wanted: Mapping[str, Deployment]) -> None:
    releases = {name: each["release"] for name, each in software.items() if each["release"]}
    ids = {name: releases[name]["id"] if name in releases else "none" for name in software}
    _against_plan(report, "release", ids, _planned(wanted, lambda each: each["release"]))
    states = {
        name: each["error"] or ("intact" if each["lock_intact"] else "its lock was edited")
        for name, each in releases.items()
    }
    report.add("release's folder", states, "fail", _SITE, "intact")
    locks = {name: each["lock_sha256"][:12] for name, each in releases.items() if each["lock_sha256"]}
    report.add("image" if any(each.get("image") for each in releases.values()) else "lock", locks, "fail", _SITE)
    _packages(report, releases)


def _nccl_state(build: Json, units: Mapping[str, Json]) -> str:
    foreign = sorted({path for unit in units.values() for path in unit["nccl_mapped"]} - {build["library"]})
    faults = [] if build["intact"] else ["the build is damaged"]
    faults += [] if build["linked"] else ["the release does not link to the build"]
    return ", ".join([*faults, *(f"maps {path}" for path in foreign)]) or "own build"


def _nccl(report: Report, software: Mapping[str, Json]) -> None:
    used = {name: each["nccl"] for name, each in software.items() if each["release"]}
    report.add("NCCL", {name: build["id"] if build else "wheel" for name, build in used.items()}, "fail", _SITE)
    builds = {name: build for name, build in used.items() if build}
    inputs = {name: build["inputs"] for name, build in builds.items() if build["inputs"]}
    for key in sorted({key for each in inputs.values() for key in each}):
        values = {name: _text(each.get(key)) for name, each in inputs.items()}
        remedy = "Give all nodes the same compilers and NCCL settings, remove the odd build, and run site.yml."
        report.add(f"NCCL's {key}", values, "warn" if key in ("gcc", "nvcc") else "fail", remedy)
    states = {name: _nccl_state(build, software[name]["units"]) for name, build in builds.items()}
    remedy = "Remove any LD_PRELOAD or VLLM_NCCL_SO_PATH of your own, run site.yml, and restart the units."
    report.add("NCCL library", states, "fail", remedy, "own build")


def _text(value: object) -> str:
    if isinstance(value, dict):
        value = " ".join(f"{key}={entry}" for key, entry in sorted(value.items()))
    return str(value or "none")


def _system(report: Report, facts: Mapping[str, Facts], software: Mapping[str, Json]) -> None:
    hosts = {name: each["host"] for name, each in facts.items()}
    # Ray refuses a node whose Python differs, even in the last number.
    ray = any(unit.startswith("ray-") for each in facts.values() for unit in _stored(each).get("units", ()))
    pythons = {name: each["python"] for name, each in software.items()}
    apart = len({version.rpartition(".")[0] for version in pythons.values()}) > 1
    images = any(
        each["release"] and each["release"].get("image") for each in software.values()
    )  # with their own Python
    report.add("Python", pythons, "fail" if (ray and not images) or apart else "warn", _UPDATE)
    gpus = {name: host["gpu"] for name, host in hosts.items()}
    versions: dict[str, dict[str, str | None]] = {
        "driver": {name: gpu["driver"] if gpu else None for name, gpu in gpus.items()},
        "driver's CUDA": {name: gpu["cuda"] if gpu else None for name, gpu in gpus.items()},
        "CUDA toolkit": {name: host["nvcc"] for name, host in hosts.items()},
        "kernel": {name: host["kernel"] for name, host in hosts.items()},
        "system": {name: host["os"] for name, host in hosts.items()},
        "DGX OS": {name: each["dgx_os"] for name, each in software.items()},
    }
    for item, values in versions.items():
        report.add(item, {name: _text(value) for name, value in values.items()}, "warn", _UPDATE)
    firmware = {name: ", ".join(sorted(set(each["firmware"].values()))) for name, each in software.items()}
    report.add("NIC firmware", {name: text for name, text in firmware.items() if text}, "warn", _UPDATE)
    for option in sorted({word.partition("=")[0] for each in software.values() for word in each["boot_options"]}):
        given = {
            name: " ".join(word for word in each["boot_options"] if word.partition("=")[0] == option) or "not set"
            for name, each in software.items()
        }
        remedy = "Give all nodes the same options in /etc/default/grub, run update-grub, and reboot."
        report.add(f"boot option {option}", given, "warn", remedy)


def _configured_mtu(network: Network) -> dict[str, int]:
    try:
        ethernets = yaml.safe_load(network["netplan"] or "")["network"]["ethernets"]
        return {name: int(entry["mtu"]) for name, entry in ethernets.items() if "mtu" in entry}
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError):
        return {}


def _mtu(report: Report, facts: Mapping[str, Facts]) -> None:
    configured = {name: _configured_mtu(each["network"]) for name, each in facts.items()}
    sizes = {size for each in configured.values() for size in each.values()}
    expected = sizes.pop() if len(sizes) == 1 else None
    values = {}
    for name, each in facts.items():
        used = {
            interface: state["mtu"]
            for interface, state in each["network"]["interfaces"].items()
            if interface in configured[name]
            or (not configured[name] and interface in PORT_OF and state["carrier"] and state["addresses"])
        }
        if len(set(used.values())) == 1:
            values[name] = str(*set(used.values()))
        elif used:
            values[name] = ", ".join(f"{mtu} ({port})" for port, mtu in sorted(used.items()) if mtu != expected)
    report.add("fabric MTU", values, "fail", _SITE, str(expected) if expected else None)


def _stored(facts: Facts) -> Json:
    return facts["state"]["deployment"] or {}


def _revision(deployment: Deployment | Json) -> str:
    model = deployment.get("model")
    return f"{model['name']}@{(model['commit'] or model['path'].rpartition('/')[2])[:40]}" if model else "none"


def _model(report: Report, facts: Mapping[str, Facts], wanted: Mapping[str, Deployment]) -> None:
    # A plan that could not look the model up says nothing about its revision.
    known = {name: each for name, each in wanted.items() if each and not each["model"]["path"].endswith("/unknown")}
    revisions = {name: _revision(_stored(each)) for name, each in facts.items()}
    _against_plan(report, "model revision", revisions, _planned(known, _revision))
    states, digests = {}, {}
    for name, each in facts.items():
        if model := _stored(each).get("model"):
            copy = each["state"]["artifacts"].get("models", {}).get(model["path"].rpartition("/")[2])
            states[name] = "missing" if not copy else "intact" if copy["intact"] else "damaged"
            if copy and copy["digest"]:
                digests[name] = copy["digest"]
    report.add("model's files", states, "fail", _SITE, "intact")
    if len({revisions[name] for name in digests}) == 1:
        report.add("model's content", digests, "fail", _SITE)


def _options(argv: Sequence[str]) -> list[str]:
    groups: list[list[str]] = []
    for word in argv:
        if word.startswith("--") or not groups or not groups[-1][0].startswith("--"):
            groups.append([])
        groups[-1].append(word)
    return [shlex.join(group) for group in groups]


def _change(have: Sequence[str], want: Sequence[str]) -> str:
    ours, theirs = _options(have), _options(want)
    steps = [step for step in difflib.SequenceMatcher(None, ours, theirs, False).get_opcodes() if step[0] != "equal"]
    has = " ".join(word for _, start, end, _, _ in steps for word in ours[start:end])
    lacks = " ".join(word for _, _, _, start, end in steps for word in theirs[start:end])
    return ", ".join(f"{verb} {words}" for verb, words in (("has", has), ("lacks", lacks)) if words)


def _arguments(running: Json, planned: UnitSpec | None, has_plan: bool) -> str:
    if running["as_stored"] is False:
        return _change(running["argv"], running["stored_argv"] or []) or "has another secret"
    if has_plan and not planned:
        return "runs, and is not planned"
    return (planned and _change(running["stored_argv"] or [], masked(planned["argv"]))) or "as wanted"


def _units(slot: Slot, report: Report, software: Mapping[str, Json], wanted: Mapping[str, Deployment]) -> None:
    for unit in sorted({unit for each in software.values() for unit in each["units"]}):
        values = {}
        for name, each in software.items():
            if unit in each["units"]:
                plan = wanted.get(name)
                plan = None if plan and plan["model"]["path"].endswith("/unknown") else plan
                values[name] = _arguments(each["units"][unit], plan["units"].get(unit) if plan else None, bool(plan))
        remedy = f"Run site.yml; if the difference stays, look for an override with `systemctl cat {slot.unit(unit)}`."
        report.add(f"arguments of {unit}", values, "warn", remedy, "as wanted")


def compare(
    slot: Slot,
    names: Sequence[str],
    facts: Mapping[str, Facts],
    software: Mapping[str, Json],
    wanted: Mapping[str, Deployment],
) -> Report:
    """Compare the nodes with each other and with `wanted`. A node that `facts` or `software` lacks is unknown."""
    report = Report(list(names))
    facts = {name: facts[name] for name in names if name in facts}
    software = {name: software[name] for name in names if name in software}
    _release(report, software, wanted)
    _nccl(report, software)
    _system(report, facts, software)
    _mtu(report, facts)
    _model(report, facts, wanted)
    _units(slot, report, software, wanted)
    if unknown := [name for name in names if name not in facts or name not in software]:
        values = {name: UNKNOWN if name in unknown else "read" for name in names}
        report.rows.insert(0, {"item": "node", "values": values, "expected": None, "odd": [], "status": UNKNOWN})
        for each in report.rows:
            each["values"] = {**dict.fromkeys(unknown, UNKNOWN), **each["values"]}
        message, remedy = "It could not be read, so its drift is unknown.", "Check its power and SSH, and run again."
        report.findings += [Finding("drift", "unknown", message, remedy, name) for name in unknown]
    if not report.findings:
        installed = any(each["release"] for each in software.values())
        scope = " and with the lock." if installed else "; no release is installed yet."
        report.findings.append(Finding("drift", "ok", f"The nodes agree with each other{scope}"))
    return report
