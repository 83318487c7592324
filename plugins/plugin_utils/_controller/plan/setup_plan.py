"""Plan one node's users, folders, units, firewall, gateway, watchdog, safeguards and monitoring.

It lists only what differs from what the node has, so a role's task that has nothing to do costs no connection.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ....module_utils._node.base.observe_host import ADDRESS_PACKAGES, MONITORING_PACKAGES
from ....module_utils._node.base.unit_files import unit_file
from ....module_utils._node.schema import paths
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.json_values import Json, digest
from ....module_utils._node.schema.slots import Slot
from ....module_utils._node.schema.unit_names import BY_NAME, MONITORING
from ..config.findings import Finding
from ..config.settings import ModelSettings, Settings
from . import gateway_plan, monitoring_plan, templates
from .models import sharing
from .models.model_plan import ModelPlan
from .models.slot_assignment import Seat
from .network import configured_fabric, firewall_plan, floating_plan

CONCERNS = ("firewall", "gateway", "safeguards", "watchdog", "monitoring")
_TEMPLATES_OF = {"address": "gateway"}  # the role with the templates of a part that is not named after its role


@dataclass
class NodeSetup:
    users: list[str]  # to add
    user_id: int
    folders: list[str]  # to make
    program: bool  # whether gb10-node has to be copied
    writes: dict[str, str] = field(default_factory=dict)  # the text of each file that differs, by its path
    files: dict[str, list[str]] = field(default_factory=dict)  # the same paths, by the part that writes them
    starts: dict[str, str] = field(default_factory=dict)  # for each service, "started", "reloaded" or "restarted"
    removes: list[str] = field(default_factory=list)  # services that are no longer wanted here
    changes: list[str] = field(default_factory=list)  # the concerns that have anything to do
    firewall_rules: str | None = None  # to load now
    settled_rules: str | None = None  # to load once the old deployment is gone
    gateway: Json | None = None  # as `gateway_plan.wanted` gives it
    settled_gateway: Json | None = None  # the same, once the models that have left the inventory are gone
    elects: bool = False  # whether the run must make sure that exactly one node holds spark_api_address
    alert_url: bool = False  # whether its file must be written or removed; the plan must not contain the URL
    watchdogs: dict[str, str] = field(default_factory=dict)  # the fingerprint of each watchdog to start, by unit
    idle_watchdogs: list[str] = field(default_factory=list)  # the slots whose watchdog is no longer wanted here
    settled_watchdogs: list[str] = field(default_factory=list)  # the same, once the model has left the node


class Planner:
    """Plans one node's set-up, and collects the `packages` that the node needs and the `findings`."""

    def __init__(self, name: str, settings: Settings, facts: Mapping[str, Facts], program: str) -> None:
        self._name, self._settings, self._facts, self._program = name, settings, facts, program
        self._has = has = facts[name]["setup"]
        self._control: dict[str, str] = {}  # each node's control address
        self.packages: list[str] = []
        self.findings: list[Finding] = []
        self._setup = NodeSetup(
            users=has["missing_users"],
            user_id=has["free_id"],
            folders=has["missing_folders"],
            program=has["program"] != program,
        )
        if self._setup.folders or self._setup.program or paths.USER in self._setup.users:
            self._setup.changes.append("node_base")

    def plan(
        self,
        nodes: Mapping[str, Json],
        seats: Sequence[Seat],
        models: Mapping[str, ModelPlan],
        concerns: Collection[str],
    ) -> NodeSetup:
        """Plan the node's set-up for the given concerns. `nodes` and `models` are the plans of all nodes and models."""
        known = configured_fabric.absent_addresses(self._settings, self._facts)
        known |= {name: node["control_address"] for name, node in nodes.items()}
        self._control = {name: known[name] for name in self._settings.all_names if name in known}
        self._file("node_base", unit_file("gb10-gpu-device"))
        for seat in seats:
            if seat.wanted:
                self._has = seat.facts[self._name]["setup"]
                self._model(seat, models.get(seat.name), concerns)
        self._has = self._facts[self._name]["setup"]
        if "firewall" in concerns:
            self._firewall(nodes, [seat.number for seat in seats if seat.wanted])
        if "gateway" in concerns:
            self._gateway(seats, models if "service" in concerns else {}, nodes[self._name])
            self._address(nodes[self._name])
        if "safeguards" in concerns:
            self._safeguards(nodes[self._name]["interfaces"])
        if "monitoring" in concerns:
            self._monitoring(nodes, seats)
        return self._setup

    def _model(self, seat: Seat, model: ModelPlan | None, concerns: Collection[str]) -> None:
        """Plan the node's files and services for one model, in that model's slot. One that waits has no plan."""
        slot, node, serves = Slot(seat.slot), seat.facts[self._name], seat.settings.may_serve
        rank = model.nodes.get(self._name) if model else None
        memory = model.memory if model else seat.memory or sharing.share(seat.settings)
        if seat.name or ("slots" in node and node["slots"][seat.slot]["label"]):
            label = {"name": seat.name, "number": seat.number, "memory": memory}
            label |= {"on_request": True} if seat.settings.on_request else {}
            self._slot_file(slot, "node_base", paths.MODEL, label=label)
        if rank and serves:
            self._ranks(slot, rank.deployment["units"], bool(node["state"].get("attempt")))
            if "service" in concerns:
                self._drop_ins(slot, seat.settings, rank.deployment["units"], rank.env)
        if "watchdog" in concerns:
            # Gateway nodes also run a watchdog, to finish interrupted rollouts wherever the model runs.
            is_member = self._name in seat.settings.all_members
            takes_part = serves and (rank or self._name in self._settings.gateways)
            self._watchdog(slot, seat.settings, bool(takes_part or node["state"]["deployment"]))
            leaves = not (takes_part or is_member) and node["state"]["deployment"]
            if model and serves and self._settings.is_about(seat.name) and leaves:
                self._setup.settled_watchdogs.append(seat.slot)

    def _file(self, role: str, path: Path, **values: object) -> str:
        """Render a file from the role's template, plan to write it if it differs, and return the text."""
        return self._write(role, path, templates.render(_TEMPLATES_OF.get(role, role), path.name, **values))

    def _slot_file(self, slot: Slot, role: str, path: Path, **values: object) -> str:
        """Render a per-model file, plan to write it to the slot's path if it differs, and return the text."""
        return self._write(role, slot.own(path), templates.render(role, path.name, slot=slot, **values))

    def _write(self, role: str, path: Path, text: str, in_any_case: bool = False) -> str:
        if in_any_case or self._has["files"].get(str(path)) != digest(text):
            self._setup.writes[str(path)] = text
            self._setup.files.setdefault(role, []).append(str(path))
            self._setup.changes.append(role)
        return text

    def _start(self, role: str, unit: str, restart: bool, known_as: str | None = None) -> None:
        """Plan to start or restart a service if needed. `known_as` is the systemd name of a per-model unit."""
        running = unit in self._has["active"] and unit in self._has["enabled"]
        if restart or not running or self._writes(known_as or unit):
            self._setup.starts[known_as or unit] = "restarted" if restart else "started"
            self._setup.changes.append(role)

    def _writes(self, unit: str) -> bool:
        return str(unit_file(unit)) in self._setup.writes

    def _remove(self, role: str, unit: str) -> None:
        if unit in self._has["present"]:
            self._setup.removes.append(unit)
            self._setup.changes.append(role)

    def _ranks(self, slot: Slot, units: Collection[str], unfinished: bool) -> None:
        for unit in units:  # in an unfinished change, the watchdog may switch them before we have the lock
            role = unit.replace("-", "_")
            text = templates.render(role, f"{unit}.service", slot=slot)
            self._write(role, unit_file(slot.unit(unit)), text, in_any_case=unfinished)

    def _drop_ins(self, slot: Slot, settings: ModelSettings, units: Collection[str], planned: Collection[str]) -> None:
        """Warn of drop-in variables that have no effect. Only a drop-in's RAY_ variables reach a container."""
        contained = settings.runtime == "container"
        for path, names in self._has["drop_ins"].items():
            lost = [name for name in names if name in planned or (contained and not name.startswith("RAY_"))]
            if lost and Path(path).parent.name.removesuffix(".service.d") in slot.units(units):
                why = "does not reach the container" if contained else "loses to the unit's EnvironmentFile"
                message = f"{path} sets {', '.join(lost)} with Environment=, which {why}."
                self.findings.append(Finding("drop_in", "warn", message, "Use spark_env for this host.", self._name))

    def _firewall(self, nodes: Mapping[str, Json], numbers: Sequence[int]) -> None:
        name, settings, has = self._name, self._settings, self._has
        now, settled = (firewall_plan.spec(name, settings, nodes, self._facts, each, numbers) for each in (False, True))
        self.findings += firewall_plan.findings(name, settings, nodes[name]["interfaces"], settled, has)
        if not settings.firewall:
            return self._remove("firewall", "gb10-firewall")
        rules = firewall_plan.rules(now)
        stored = has["files"].get(str(paths.FIREWALL_RULES)) == digest(rules)
        if (
            not stored
            or has["firewall_rules"] != firewall_plan.rule_ids(rules)
            or "gb10-firewall" not in has["enabled"]
        ):
            self._setup.firewall_rules = rules
            self._setup.changes.append("firewall")
        self._setup.settled_rules = firewall_plan.rules(settled) if settled != now else None
        for path in (unit_file("gb10-firewall"), paths.NFTABLES_DROP_IN):
            self._file("firewall", path)

    def _need(self, *packages: str) -> None:
        self.packages += [name for name in packages if name in self._facts[self._name]["host"]["missing_packages"]]

    def _gateway(self, seats: Sequence[Seat], models: Mapping[str, ModelPlan], node: Json) -> None:
        """Plan the node's gateway. HAProxy's changed unit takes effect at its next start: a restart cuts streams."""
        settings, has_gateway = self._settings, self._name in self._settings.gateways
        is_kept = any(seat.is_overdue for seat in seats if settings.is_about(seat.name))
        staying = [seat for seat in seats if seat.wanted or settings.only or is_kept]
        for unit in ("gb10-router", "gb10-gateway"):
            if has_gateway:
                self._file("gateway", unit_file(unit))
                self._start("gateway", unit, restart=False)
            else:
                self._remove("gateway", unit)
        if not has_gateway:
            return
        if settings.monitoring:
            self._file("gateway", paths.DASHBOARD)
        place = {"node": node["control_address"]} if settings.api_address else {}
        wanted = partial(gateway_plan.wanted, settings, planned=models, control=self._control, ipv6=self._has["ipv6"])
        self._setup.gateway = wanted(seats) | place
        if len(staying) < len(seats):
            self._setup.settled_gateway = wanted(staying) | place

    def _address(self, node: Json) -> None:
        """Plan keepalived. Its files do not name the other nodes, so that one can join or leave without a restart."""
        settings, network = self._settings, self._facts[self._name]["network"]
        if not (address := settings.api_address):
            return self._remove("gateway", "gb10-address")
        self._need(*ADDRESS_PACKAGES)
        on_fabric = any(cidr.startswith(f"{node['control_address']}/") for cidr in node["addresses"])
        self._file("address", unit_file("gb10-address"), control_address=on_fabric and node["control_address"])
        place = {"address": address, "interface": floating_plan.interface(settings, network)}
        number, group = settings.node(self._name).number, floating_plan.MULTICAST_GROUP
        self._file("address", paths.ADDRESS_SETTINGS, **place, number=number, group=group)
        holders = floating_plan.holders(settings, self._facts)
        restart = str(paths.ADDRESS_SETTINGS) in self._setup.writes or not holders
        self._start("gateway", "gb10-address", restart)
        if self._writes("gb10-address") and not restart:
            self._setup.starts["gb10-address"] = "reloaded"
        self._setup.elects = "gb10-address" in self._setup.starts or len(holders) > 1

    def _watchdog(self, slot: Slot, settings: ModelSettings, needed: bool) -> None:
        if not settings.watchdog or not needed:
            if "gb10-watchdog" in self._has["present"]:
                self._setup.idle_watchdogs.append(slot.name)
                self._setup.changes.append("watchdog")
            return
        if holder := self._has["watchdog_port_holder"]:
            message = f"The watchdog cannot listen on port {settings.watchdog_port}, because {holder} holds it."
            remedy = "Stop that program, or set spark_watchdog_port to a free port."
            self.findings.append(Finding("ports", "fail", message, remedy, self._name))
        address = settings.on_request and self._control[self._name]
        stored = self._slot_file(
            slot, "watchdog", paths.WATCHDOG_SETTINGS, node=self._name, settings=settings, address=address
        )
        fingerprint = digest(
            [self._program, stored, self._slot_file(slot, "watchdog", paths.UNITS / "gb10-watchdog.service")]
        )
        unit = slot.unit("gb10-watchdog")
        self._start("watchdog", "gb10-watchdog", fingerprint != self._has["watchdog_started"], known_as=unit)
        if unit in self._setup.starts:
            self._setup.watchdogs[unit] = fingerprint

    def _monitoring(self, nodes: Mapping[str, Json], seats: Sequence[Seat]) -> None:
        self.findings += (taken := list(monitoring_plan.findings(self._settings, self._name, self._has, seats)))
        wanted = () if taken else monitoring_plan.units(self._settings, self._name)
        values = monitoring_plan.values(self._settings, self._name, nodes[self._name], self._control, seats)
        for unit in MONITORING:
            if unit not in wanted:
                self._remove("monitoring", unit)
                continue
            self._need(*MONITORING_PACKAGES.get(unit, ()))
            files = (unit_file(unit), *BY_NAME[unit].settings)
            for path in files:
                self._file("monitoring", path, **values)
            self._start("monitoring", unit, restart=any(str(path) in self._setup.writes for path in files))
        if wanted and self._has["files"].get(str(paths.ALERT_URL), digest(None)) != digest(self._settings.alert_url):
            self._setup.alert_url = True
            self._setup.changes.append("monitoring")

    def _safeguards(self, interfaces: Collection[str]) -> None:
        if interfaces and self._has.get("has_network_manager") and self._settings.existing_fabric != "use":
            self._file("safeguards", paths.CARRIER_SETTINGS, interfaces=sorted(interfaces))
        self._journal()
        self._earlyoom()
        if (limit := self._settings.node(self._name).gpu_clock_limit) is None:
            return self._remove("safeguards", "gb10-gpu-clock")
        self._file("safeguards", unit_file("gb10-gpu-clock"), limit=limit)
        self._start("safeguards", "gb10-gpu-clock", restart=self._writes("gb10-gpu-clock"))

    def _journal(self) -> None:
        if (source := self._has["volatile_journal"]) is None:
            return
        if Path(source).parent.name == "journald.conf.d" and Path(source).name > paths.JOURNAL_SETTINGS.name:
            message = f"{source} keeps the journal off the disk, so the journal of a boot that froze will be lost."
            self.findings.append(Finding("safeguards", "warn", message, "Remove its Storage line.", self._name))
        else:
            self._file("safeguards", paths.JOURNAL_SETTINGS)

    def _earlyoom(self) -> None:
        wanted, found = self._settings.earlyoom, self._has["earlyoom"]
        if wanted and found == "owners":
            message = "earlyoom.service is your own, so it keeps its settings and ours is not run."
            remedy = "Give it `-s 100,100`, or it waits until swap is full; or disable it and run again."
            self.findings.append(Finding("safeguards", "warn", message, remedy, self._name))
        if not wanted or found == "owners":
            return self._remove("safeguards", "gb10-earlyoom")
        self.packages += ["earlyoom"] * (found == "missing" and not self._settings.stage_only)
        self._file("safeguards", unit_file("gb10-earlyoom"))
        self._start("safeguards", "gb10-earlyoom", restart=self._writes("gb10-earlyoom"))
