"""The prompts and the final messages of a maintenance run."""

from collections.abc import Collection, Mapping, Sequence

from ....module_utils._node.schema.json_values import Json
from ..config.findings import bullets

_VERBS = {"update": "updates", "reboot": "reboots", "restart": "restarts the model on", "start": "starts the model on"}
_DONE = {"update": "Updated", "reboot": "Rebooted", "restart": "Restarted on", "start": "Started on"}
NO_ROOM = "The update brings another Python or CUDA, for which each release is built again. Nothing was updated"


def _names(groups: Sequence[Json]) -> str:
    return ", ".join(name for group in groups for name in group["nodes"])


def _done(kind: str, groups: Sequence[Json]) -> str:
    """Say what was done to these groups. A reboot with a limit may have left some of a group's nodes running."""
    return f"{_DONE[kind]} {', '.join(name for group in groups for name in group['reboots'] or group['nodes'])}"


def outlook(kind: str, groups: Sequence[Json]) -> str:
    order = ", then ".join(" + ".join(group["reboots"] or group["nodes"]) for group in groups)
    return f"This {_VERBS[kind]} {order}." + " Each replica is out of service in its turn." * (kind != "start")


def success(kind: str, groups: Sequence[Json]) -> str:
    if not groups:
        return "The nodes are up to date." if kind == "update" else f"There is nothing to {kind}."
    proved = " What serves there has given its known answer." * any(group["turns"] for group in groups)
    return f"{_done(kind, groups)}.{proved}"


def new_release(models: Collection[str]) -> str:
    return f"With this system, the inventory means a new release for {', '.join(models)}. site.yml builds it."


def rebuilding(releases: Collection[str], group: Json) -> str:
    return f"Building {', '.join(releases)} for the new Python or CUDA on {_names([group])}."


def cannot_rebuild(models: Collection[str]) -> str:
    return (
        "The update brings another Python or CUDA, for which each release is built again from the inventory. For "
        f"{', '.join(models)}, that asks for another release than the one that serves. Nothing was updated. Roll "
        "the edit out with site.yml first, or undo it."
    )


def _way_back(ways_back: Mapping[str, str | None]) -> str:
    usable = ", ".join(f"{kernel} on {name}" for name, kernel in ways_back.items() if kernel)
    without = ", ".join(name for name, kernel in ways_back.items() if not kernel)
    lines = ["/var/log/apt/history.log on each node lists what was installed. Firmware cannot be rolled back."]
    lines += [
        "If the kernel does not work, attach a screen and keyboard, and choose another under 'Advanced options' in "
        f"GRUB's menu: {usable}."
    ] * bool(usable)
    lines += [f"On {without}, no other kernel has a module for the driver, so none could serve."] * bool(without)
    return " ".join(lines)


def failure(
    kind: str, groups: Sequence[Json], index: int, errors: Sequence[str], ways_back: Mapping[str, str | None]
) -> str:
    """Say why the group at `index` has failed, and in what state that leaves each node."""
    done, group, later = groups[:index], groups[index], groups[index + 1 :]
    lines = [f"The {kind} has stopped at {_names([group])}:", bullets(errors)]
    lines += [f"{_done(kind, done)} before that."] * bool(done)
    if models := ", ".join(turn["title"] for turn in group["turns"]):
        lines.append(f"There, {models} may be out of service.")
    lines += [f"Left as they were: {_names(later)}."] * bool(later)
    if kind == "update":
        lines.append(_way_back({name: ways_back[name] for name in group["nodes"]}))
    return "\n".join([*lines, "When the cause is mended, the same command finishes the work."])


def controller_reboots(kind: str, node: str) -> str:
    return (
        f"{node}, where this run is, reboots in a few seconds. When it is back, the same command finishes the {kind}."
    )
