"""Which node fetches what from where. One node gets a thing from outside; the rest copy it over the fabric."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ...module_utils._node.facts import Facts, Stored
from ...module_utils._node.store import Json, human
from . import addressing
from .fabric_plan import Fabric
from .findings import Finding
from .image_plan import Image
from .release_plan import Release
from .settings import Settings

# Room for a CUDA release of vLLM: its wheels, the environment made of them, and NCCL's build tree.
_ROOM = {"packages": 5 * 2**30, "releases": 12 * 2**30, "nccl": 3 * 2**30}
_ABSENT = Stored(digest=None, intact=False, size=0, meta={})


@dataclass
class Staging:
    """The jobs of each node, and the bytes that they will write by kind of folder."""

    settings: Settings
    facts: Mapping[str, Facts]
    fabric: Fabric
    jobs: dict[str, dict[str, Json]] = field(init=False)
    room: dict[str, Counter[str]] = field(init=False)
    copies: set[tuple[str, str]] = field(default_factory=set)  # (from, to)

    def __post_init__(self) -> None:
        self.jobs = {name: {} for name in self.settings.names}
        self.room = {name: Counter() for name in self.settings.names}

    def _stored(self, node: str, kind: str, name: str) -> Stored:
        return self.facts[node]["state"]["artifacts"][kind].get(name, _ABSENT)

    def _holders(self, kind: str, name: str) -> list[str]:
        """The nodes that have the folder. Where contents differ, the one nearest the head counts."""
        whole = {node: found for node in self.settings.names if (found := self._stored(node, kind, name))["intact"]}
        return [node for node, found in whole.items() if found["digest"] == next(iter(whole.values()))["digest"]]

    def _steps(self, kind: str, name: str) -> dict[str, Json]:
        """For each node, the folder with the peer to copy it from; `from` is None on its holders and its downloader."""
        holders = self._holders(kind, name)
        wanted = self._stored(holders[0], kind, name)["digest"] if holders else None
        reached = holders or [self.settings.head.name]
        steps: dict[str, Json] = {node: {"kind": kind, "id": name, "digest": wanted, "from": None} for node in reached}
        for peer in reached:  # breadth first: the list grows while it is read
            for node in self.settings.names:
                shared = addressing.between(self.fabric.halves, node, peer)
                if shared and node not in steps:
                    origin = {"node": peer, "addresses": [str(theirs.address.ip) for _, theirs in shared]}
                    steps[node] = {"kind": kind, "id": name, "digest": wanted, "from": origin}
                    reached.append(node)
                    self.copies.add((peer, node))
        return steps

    def add_nccl(self, release: Release) -> None:
        nccl = release.nccl
        if nccl is None:
            return
        built = self._holders("nccl", nccl.id)
        builds = self._steps("nccl", nccl.id) if built else {}
        sources = {} if built else self._steps("sources", nccl.source_id)
        for node in self.settings.names:
            if self._stored(node, "nccl", nccl.id)["intact"]:  # two builds of the same inputs need not be equal
                continue
            self.room[node]["nccl"] += _ROOM["nccl"]
            self.jobs[node]["nccl"] = {
                "build": builds.get(node, {"kind": "nccl", "id": nccl.id, "from": None}),
                "source": sources.get(node),
                "origin": nccl.origin,
                "make_args": dict(nccl.make_args),
                "cuda_home": self.settings.cuda_home,
                "jobs": self.settings.nccl_jobs,
            }

    def add_release(self, release: Release, tools: str) -> None:
        holders = self._holders("packages", release.packages_id)
        installed = {node: self.facts[node]["state"]["releases"].get(release.id) for node in self.settings.names}
        records = [self._stored(node, "packages", release.packages_id)["meta"] for node in holders]
        lock = next((found["lock_sha256"] for found in (*records, installed[self.settings.head.name]) if found), None)
        nccl = None
        if release.nccl:
            nccl = {"kind": "nccl", "id": release.nccl.id, "source": {"kind": "sources", "id": release.nccl.source_id}}
        for node, step in self._steps("packages", release.packages_id).items():
            present = installed[node]
            repair = present is not None and present["drifted"] and "drift" not in self.settings.skip_checks
            install = repair or present is None or present["lock_sha256"] != lock
            if node in holders and not install:
                continue
            job = {"id": release.id, "packages": step, "install": install, "nccl": nccl, "amend": release.amend}
            if node not in holders:
                self.room[node]["packages"] += _ROOM["packages"]
                if step["from"] is None:
                    job |= {"tools": tools, "lock": release.lock, "resolve": None if release.lock else release.resolve}
            self.room[node]["releases"] += _ROOM["releases"] * install
            self.jobs[node]["release"] = job

    def add_image(self, image: Image, uses_ray: bool) -> None:
        holders = self._holders("images", image.folder)
        copy = self._stored(holders[0], "images", image.folder) if holders else _ABSENT
        size = copy["size"] or (image.origin["archive"] or {}).get("size", 0)  # a pull's is not known beforehand
        for node, step in self._steps("images", image.folder).items():
            present = self.facts[node]["state"]["releases"].get(image.id)
            same = present is not None and present["image"]["tag"] == copy["meta"].get("tag")
            repair = present is not None and present["drifted"] and "drift" not in self.settings.skip_checks
            loaded = present is not None and same and present["loaded"]
            if node in holders and loaded and not repair:
                continue
            job = {"id": image.id, "image": step, "install": repair or not same, "ray": uses_ray}
            if node not in holders:
                self.room[node]["images"] += max(0, size - self._stored(node, "images", image.folder)["size"])
                if step["from"] is None:
                    job |= {"origin": image.origin, "pin": image.pin, "amend": image.amend}
                    job |= {"scripts": list(self.settings.scripts), "login": self._docker(node).get("login")}
            self.room[node]["docker"] += 0 if loaded else size
            self.jobs[node]["release"] = job

    def _docker(self, node: str) -> Json:
        return self.facts[node].get("docker", {})

    def add_model(self, model: Json) -> None:
        holders = self._holders("models", model["id"])
        total = sum(entry["size"] for entry in model["files"].values())
        for node, step in self._steps("models", model["id"]).items():
            if node not in holders:
                self.room[node]["models"] += max(0, total - self._stored(node, "models", model["id"])["size"])
                self.jobs[node]["model"] = {"model": step, "description": None if step["from"] else model}

    def share(self, node: str) -> Json:
        """On which addresses a node offers its folders, and to whom."""
        pairs = [
            pair
            for origin, target in sorted(self.copies)
            if origin == node and self.jobs[target]
            for pair in addressing.between(self.fabric.halves, node, target)
        ]
        return {
            "addresses": sorted({str(mine.address.ip) for mine, _ in pairs}),
            "peers": sorted({str(theirs.address.ip) for _, theirs in pairs}),
        }

    def findings(self) -> Iterator[Finding]:
        for node, room in self.room.items():
            disks = self.facts[node]["host"]["disks"]
            disks = {**disks, "docker": self._docker(node).get("disk") or disks["releases"]}
            for mount, free in {disk["mount"]: disk["free"] for disk in disks.values()}.items():
                parts = {kind: size for kind, size in room.items() if size and disks[kind]["mount"] == mount}
                if sum(parts.values()) > free:
                    detail = ", ".join(f"{kind} {human(size)}" for kind, size in parts.items())
                    message = f"The disk at {mount} has {human(free)} free and needs {human(sum(parts.values()))}"
                    yield Finding("disk", "fail", f"{message} ({detail}).", "Free some space.", node)
