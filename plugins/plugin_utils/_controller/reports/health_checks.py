"""Detect the known faults of a Spark in what `observe_health` read."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ....module_utils._node.base.store import human
from ....module_utils._node.diagnostics.observe_health import BUSY_PERCENT, GID_SIGN, SOCKET_SIGNS
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.hardware import PORT_OF
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.schema.slots import Slot
from ..config.findings import Finding
from ..maintenance import boot_kernels
from .gpu_clock import STUCK_MHZ, is_capped_at

_WAITING_PERCENT, _WAITING_WATTS = 90, 25
_LINK_GBPS = 200
_LATE_SECONDS = 300
_LOW_MEMORY = 4 * 2**30
_LOW_DISK = 10 * 2**30
_RESTART = "restart the units on all nodes together"


def _kernel(facts: Facts, health: Json) -> Iterator[Finding]:
    kernel, cma, options = facts["host"]["kernel"], health["cma"], health["boot_options"]
    if cma["free"] > cma["total"] and boot_kernels.CMA_FAULT.option not in options:
        message = f"Kernel {kernel} counts more CmaFree than CmaTotal; with this fault RDMA cannot register memory."
        yield Finding("host", "fail", message, boot_kernels.CMA_FAULT.remedy)
    else:
        for fault in boot_kernels.known_faults(kernel, options):
            yield Finding("host", "warn", fault.describe(kernel), fault.remedy)


def _driver(facts: Facts, health: Json) -> Iterator[Finding]:
    """Warn of driver trouble at the next boot. `host_checks` reports an nvidia-smi that fails now."""
    loaded, installed = health["module"]["loaded"], health["module"]["installed"]
    if facts["host"]["gpu"] and loaded and installed and loaded != installed:
        message = f"The NVIDIA module {loaded} is loaded, and {installed} is installed."
        yield Finding("driver", "warn", message, "Finish the update on all nodes, and reboot them.")
    for finding in boot_kernels.without_module(None, health["next_kernel"]):
        yield replace(finding, check="driver", status="warn")


def _gpu(facts: Facts, health: Json) -> Iterator[Finding]:
    load = health["load"]
    percent, last = min(sample["percent"] or 0 for sample in load), load[-1]
    slow = all(0 < (sample["mhz"] or 0) <= STUCK_MHZ for sample in load)
    if slow and is_capped_at(last["mhz"], facts["host"]["clock_limit"]):
        pass  # so low a cap explains both the clock and the power
    elif percent >= BUSY_PERCENT and slow:
        message = f"The GPU is {last['percent']:.0f}% busy at only {last['mhz']:.0f} MHz: its power state is stuck."
        yield Finding("gpu", "fail", message, "Shut down, and unplug the power supply for some minutes.")
    elif percent >= _WAITING_PERCENT and all(0 < (sample["watts"] or 0) <= _WAITING_WATTS for sample in load):
        message = f"The GPU is {last['percent']:.0f}% busy at only {last['watts']:.0f} W, as in a stuck collective."
        yield Finding("gpu", "warn", message, f"If no tokens come, {_RESTART}; use NCCL 2.30.7 or newer.")
    if health["foreign_processes"]:
        listed = ", ".join(f"{process['name']} (pid {process['pid']})" for process in health["foreign_processes"])
        message = f"Outside our units, these hold memory that the model needs: {listed}."
        yield Finding("gpu", "warn", message, "Stop them, unless you mean them to run.")


def _adapter(facts: Facts, health: Json) -> Iterator[Finding]:
    """Report a missing adapter on a node with a fabric. Without a cable, a Spark shows no adapter anyway."""
    if facts["network"]["netplan"] and not PORT_OF.keys() & facts["network"]["interfaces"].keys():
        message = "Its fabric is configured, and the ConnectX adapter is gone."
        if any("Cable removal" in event["text"] for event in health["link_events"]):
            message += " The kernel logged `Cable removal`, which a peer's reboot can cause."
        if health["hotplug"]:
            message += " Hot-plug is on (/etc/nvidia/cx7-hotplug-enabled) and switches an uncabled adapter off."
        yield Finding(
            "rdma", "fail", message, "Check the cable and reboot. Never run mstflint: it can panic the kernel."
        )


def _plugged_in_late(interface: str, events: list[Json]) -> bool:
    """Tell whether an interface's cable was plugged in long after boot.

    Setting an interface up logs `Link up` again, so a repeated `Link up` counts only after a cable was pulled.
    """
    ups = [event["seconds"] for event in events if f" {interface}: Link up" in event["text"]]
    pulled = [event["seconds"] for event in events if "Cable " in event["text"] and event["seconds"] > _LATE_SECONDS]
    return bool(ups) and (ups[0] > _LATE_SECONDS or any(second < ups[-1] for second in pulled))


def _links(facts: Facts, health: Json) -> Iterator[Finding]:
    cabled = {name: found for name, found in facts["network"]["interfaces"].items() if name in PORT_OF}
    cabled = {name: found for name, found in cabled.items() if found["carrier"]}
    if late := [name for name in cabled if _plugged_in_late(name, health["link_events"])]:
        message = f"{' and '.join(late)} came up long after boot; a cable plugged in while running can leave it slow."
        yield Finding("rdma", "warn", message, "Measure the bandwidth; if low, reboot both ends with the cable in.")
    for name, interface in cabled.items():
        port, device = health["rdma"].get(interface["rdma"]), f"{interface['rdma']} ({name})"
        if not port:
            continue
        if port["state"] != "ACTIVE":
            message = f"{device} has a link, and its RDMA port is {port['state'] or 'unreadable'}."
            yield Finding("rdma", "fail", message, "Reboot with the cable in.")
            continue
        if port["gbps"] and port["gbps"] < _LINK_GBPS:
            message = f"{device} runs at {port['gbps']:g} Gb/s instead of {_LINK_GBPS}."
            yield Finding("rdma", "warn", message, "Check the cable's rating and the switch port's speed.")
        for address in (cidr.partition("/")[0] for cidr in interface["addresses"]):
            if address not in port["roce_v2"]:
                yield Finding("rdma", "fail", f"{device} has no RoCE v2 GID for {address}.", "Reboot the node.")


def _units(slot: Slot, facts: Facts, health: Json) -> Iterator[Finding]:
    deployed = facts["state"]["deployment"] or {}
    for role, found in health["units"].items():
        env = deployed.get("units", {}).get(role, {}).get("env", {}) | deployed.get("owners_env", {})
        unit = slot.unit(role)
        roce = "NCCL_IB_HCA" in env and env.get("NCCL_IB_DISABLE") != "1"
        if found["memlock"] is not None:
            message = f"{unit} may lock only {human(found['memlock'])} of memory, and RDMA needs more."
            remedy = f"Remove what overrides LimitMEMLOCK=infinity (`systemctl cat {unit}`), and {_RESTART}."
            yield Finding("rdma", "fail" if roce else "warn", message, remedy)
        if roce and (signs := [sign for sign in SOCKET_SIGNS if sign in found["signs"]]):
            message = f"RoCE was planned, and {unit} logged `{signs[0]}`: NCCL fell back to TCP."
            yield Finding("rdma", "fail", message, f"Make sure that `ibv_devices` lists the devices, and {_RESTART}.")
        if roce and GID_SIGN in found["signs"]:
            message = f"{unit} logged `{GID_SIGN}`: the network changed under it, which breaks RoCE connections."
            yield Finding("rdma", "fail", message, f"Let the network settle, and {_RESTART}.")


def _system(facts: Facts, health: Json) -> Iterator[Finding]:
    host = facts["host"]
    if host["memory_available"] < _LOW_MEMORY:
        message = f"Only {human(host['memory_available'])} of memory is available; a Spark freezes when it runs out."
        yield Finding("memory", "warn", message, "Stop other programs, or lower gpu-memory-utilization.")
    for mount, free in {disk["mount"]: disk["free"] for disk in host["disks"].values()}.items():
        if free < _LOW_DISK:
            yield Finding("disk", "warn", f"{mount} has only {human(free)} free.", "Remove files that you do not need.")
    if not health["journal_on_disk"]:
        remedy = "Run site.yml, or set Storage=persistent in /etc/systemd/journald.conf and reboot."
        yield Finding("host", "warn", "The journal is not kept on disk, so a freeze would leave no trace.", remedy)
    if health["missing_tools"]:
        message = f"It has no {' and no '.join(health['missing_tools'])}, which Triton needs at run time."
        remedy = f"Install build-essential and python{host['python']}-dev; site.yml does that."
        yield Finding("host", "fail" if facts["state"]["deployment"] else "warn", message, remedy)


def findings(slot: Slot, name: str, facts: Facts, health: Json) -> Iterator[Finding]:
    checks = (_kernel, _driver, _gpu, _adapter, _links, partial(_units, slot), _system)
    found = [finding for check in checks for finding in check(facts, health)]
    for finding in found or [Finding("host", "ok", "It shows none of the known host faults.")]:
        yield replace(finding, node=name)
