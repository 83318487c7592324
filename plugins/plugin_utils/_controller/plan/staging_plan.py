"""Plan which node fetches what from where. One node downloads each folder; the rest copy it over the fabric."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ....module_utils._node.base.store import human
from ....module_utils._node.schema.facts import Facts, Stored
from ....module_utils._node.schema.job_specs import (
    FolderStep,
    ImageJob,
    ModelJob,
    NcclBuild,
    PackagesJob,
    Peer,
    StagingJobs,
)
from ....module_utils._node.schema.json_values import Json
from ....module_utils._node.transfer.caches import is_linked_kind
from ..config.findings import Finding
from ..config.settings import MAX_NODES, ModelSettings
from .image_plan import Image
from .models import store_plan
from .models.slot_assignment import Seat
from .network import addressing
from .network.fabric_plan import Fabric
from .release_plan import Release

# Room for a CUDA release of vLLM: its wheels, the environment made of them, and NCCL's build tree.
_ROOM = {"packages": 5 * 2**30, "releases": 12 * 2**30, "nccl": 3 * 2**30}
_WEIGHTS_FAN_OUT = 2  # how many peers copy the weights from each node. On a switch this relieves the head's one port.
_NOTHING_TO_PRUNE = "Free some space; `gb10 weights --prune` would free none there."
_ABSENT = Stored(digest=None, intact=False, size=0, meta={})


@dataclass
class Staging:
    """The jobs of each node, and the bytes that they will write by kind of folder."""

    settings: ModelSettings  # `of` returns a view with another model's settings
    facts: Mapping[str, Facts]
    fabric: Fabric
    slot: str = ""  # of the model whose jobs are being added; a copy for another model shares the rest
    builders: Sequence[str] = ()  # during an update, the nodes with the release's Python and CUDA; the others only copy
    jobs: dict[str, StagingJobs] = field(default_factory=dict)
    room: dict[str, Counter[str]] = field(default_factory=dict)
    copies: set[tuple[str, str]] = field(default_factory=set)  # (from, to)
    job_names: dict[str, str] = field(default_factory=dict)  # by the id of the release or the weights
    weights_steps: dict[str, dict[str, FolderStep]] = field(default_factory=dict)  # by weights id, shared by models

    def __post_init__(self) -> None:
        self.builders = self.builders or self.settings.workers
        for name in self.settings.names:
            self.jobs.setdefault(name, {})
            self.room.setdefault(name, Counter())

    @property
    def downloader(self) -> str:
        return self.settings.head.name if self.settings.head.name in self.builders else self.builders[0]

    def of(self, seat: Seat) -> "Staging":
        """Return a view of the staging for one model. Jobs added to the view are added to this staging too."""
        return replace(self, settings=seat.settings, facts=seat.facts, slot=seat.slot)

    def _job_name(self, kind: str, folder: str) -> str:
        """Name the job for a folder. Models that need the same folder share its job."""
        return self.job_names.setdefault(folder, f"{kind}-{self.slot}" if self.slot else kind)

    def installs(self, release_id: str, node: str) -> bool:
        """Tell whether a release is installed or repaired on a node."""
        job = self.jobs[node].get(self.job_names.get(release_id, ""))
        return bool(job and job["install"])

    def _stored(self, node: str, kind: str, name: str) -> Stored:
        return self.facts[node]["state"]["artifacts"][kind].get(name, _ABSENT)

    def _holders(self, kind: str, name: str) -> list[str]:
        """Return the nodes with an intact copy of the folder. If copies differ, the first in node order wins."""
        whole = {node: found for node in self.settings.workers if (found := self._stored(node, kind, name))["intact"]}
        return [node for node, found in whole.items() if found["digest"] == next(iter(whole.values()))["digest"]]

    def _peer(self, node: str, peer: str) -> Peer:
        """Return how a node reaches a peer over the fabric. Without a link there are no addresses."""
        shared = addressing.between(self.fabric.halves, node, peer)
        return {"node": peer, "addresses": [str(theirs.address.ip) for _, theirs in shared]}

    def _steps(self, kind: str, name: str, fan_out: int = MAX_NODES, only: Sequence[str] = ()) -> dict[str, FolderStep]:
        """Return the copy step of each node, or `only` of some. Holders and the downloader have no source peer."""
        waiting = dict.fromkeys(only or [*self.settings.members, *self.settings.workers])  # the model's own nodes first
        holders = [
            holder
            for holder in self._holders(kind, name)
            if any(node == holder or self._peer(node, holder)["addresses"] for node in waiting)
        ]
        wanted = self._stored(holders[0], kind, name)["digest"] if holders else None
        reached = holders or [self.downloader]
        steps: dict[str, FolderStep] = {
            node: {"kind": kind, "id": name, "digest": wanted, "from": None} for node in reached
        }
        for peer in reached:  # breadth first: the list grows while it is read
            linked = [node for node in waiting if node not in steps and self._peer(node, peer)["addresses"]]
            for node in linked[:fan_out]:
                steps[node] = {"kind": kind, "id": name, "digest": wanted, "from": self._peer(node, peer)}
                reached.append(node)
                self.copies.add((peer, node))
        return steps

    def add_nccl(self, release: Release) -> None:
        nccl = release.nccl
        if nccl is None:
            return
        built = self._holders("nccl", nccl.id)
        builds = self._steps("nccl", nccl.id) if built else {}
        sources = {} if built else self._steps("sources", nccl.source_id, only=self.builders)
        for node in self.settings.workers if built else self.builders:
            # Two builds of the same inputs need not be equal.
            if self._stored(node, "nccl", nccl.id)["intact"] or "nccl" in self.jobs[node]:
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
        name, holders = self._job_name("release", release.id), self._holders("packages", release.packages_id)
        installed = {node: self.facts[node]["state"]["releases"].get(release.id) for node in self.settings.names}
        records = [self._stored(node, "packages", release.packages_id)["meta"] for node in holders]
        lock = next((found["lock_sha256"] for found in (*records, installed[self.settings.head.name]) if found), None)
        nccl: NcclBuild | None = None
        if release.nccl:
            nccl = {"kind": "nccl", "id": release.nccl.id, "source": {"kind": "sources", "id": release.nccl.source_id}}
        for node, step in self._steps("packages", release.packages_id).items():
            present = installed[node]
            repair = present is not None and present["drifted"] and "drift" not in self.settings.skip_checks
            install = node in self.builders and (repair or present is None or present["lock_sha256"] != lock)
            if (node in holders and not install) or name in self.jobs[node]:
                continue
            job: PackagesJob = {
                "id": release.id,
                "packages": step,
                "install": install,
                "nccl": nccl,
                "amend": release.amend,
            }
            if node not in holders:
                self.room[node]["packages"] += _ROOM["packages"]
                if step["from"] is None:
                    job |= {"tools": tools, "lock": release.lock, "resolve": None if release.lock else release.resolve}
            self.room[node]["releases"] += _ROOM["releases"] * install
            self.jobs[node][name] = job

    def add_image(self, image: Image, uses_ray: bool) -> None:
        name, holders = self._job_name("release", image.id), self._holders("images", image.folder)
        copy = self._stored(holders[0], "images", image.folder) if holders else _ABSENT
        size = copy["size"] or (image.origin["archive"] or {}).get("size", 0)  # a pull's is not known beforehand
        for node, step in self._steps("images", image.folder).items():
            present = self.facts[node]["state"]["releases"].get(image.id)
            same = present is not None and present["image"]["tag"] == copy["meta"].get("tag")
            repair = present is not None and present["drifted"] and "drift" not in self.settings.skip_checks
            loaded = present is not None and same and present["loaded"]
            if (node in holders and loaded and not repair) or name in self.jobs[node]:
                continue
            job: ImageJob = {"id": image.id, "image": step, "install": repair or not same, "ray": uses_ray}
            if node not in holders:
                self.room[node]["images"] += max(0, size - self._stored(node, "images", image.folder)["size"])
                if step["from"] is None:
                    job |= {"origin": image.origin, "pin": image.pin, "amend": image.amend}
                    job |= {"scripts": list(self.settings.scripts), "login": self._docker(node).get("login")}
            self.room[node]["docker"] += 0 if loaded else size
            self.jobs[node][name] = job

    def _docker(self, node: str) -> Json:
        return self.facts[node].get("docker", {})

    def _has_cached(self, node: str, model: Json) -> bool:
        """Tell whether a node's caches may have one of the model's files, going by their sizes."""
        sizes = self.facts[node]["state"]["caches"]["sizes"] if "caches" in self.facts[node]["state"] else ()
        return any(entry["size"] in sizes for entry in model["files"].values() if "hub" in entry)

    def _bytes_to_write(self, node: str, model: Json) -> int:
        """Return the bytes that a node still has to write. Files that it can link from its caches take no space."""
        state = self.facts[node]["state"]
        linkable = set(state["caches"]["linkable"]) if "caches" in state else set()
        sizes = [(name, entry["size"]) for name, entry in model["files"].items()]
        total = sum(size for name, size in sizes if not (is_linked_kind(name) and size in linkable))
        return min(total, max(0, sum(size for _, size in sizes) - self._stored(node, "models", model["id"])["size"]))

    def add_model(self, model: Json, is_offline: bool = False) -> None:
        """Add the jobs that bring the weights to the model's nodes. Cached files go to the head before a download."""
        name, holders = self._job_name("model", model["id"]), self._holders("models", model["id"])
        steps = self.weights_steps.setdefault(model["id"], self._steps("models", model["id"], _WEIGHTS_FAN_OUT))
        origins = {node: step["from"]["node"] for node, step in steps.items() if step["from"]}

        def with_origins(nodes: Iterable[str]) -> list[str]:
            found = [node for node in nodes if node in steps]
            for node in found:  # the list grows while it is read
                found += [origins[node]] if node in origins else []
            return found

        needing = with_origins(self.settings.members)
        lending = [] if holders else with_origins(node for node in origins if self._has_cached(node, model))
        for node in dict.fromkeys(needing + lending):
            planned = self.jobs[node].get(name)
            if node in holders or (planned and not (planned.get("only_lends") and node in needing)):
                continue
            gathers = node in lending or node not in origins
            job: ModelJob = {"model": steps[node], "description": model if gathers else None}
            if folders := store_plan.caches_of(self.facts[node]):
                job["caches"] = folders
            if lenders := [peer for peer in origins if origins[peer] == node and peer in lending]:
                job["lenders"] = [self._peer(node, peer) for peer in lenders]
                self.copies |= {(peer, node) for peer in lenders}
            if is_offline:
                job["is_offline"] = True
            if node in needing:
                self.room[node]["models"] += self._bytes_to_write(node, model)
            else:
                job["only_lends"] = True
            self.jobs[node][name] = job

    def add_store(self) -> None:
        for node, facts in self.facts.items():
            self.room[node]["models"] += facts["state"]["store"]["moving_bytes"] if "store" in facts["state"] else 0

    def share(self, node: str) -> Json:
        """Return the addresses on which a node offers its folders, and the addresses of the peers that copy them."""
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

    def findings(self, prunable: Mapping[str, int]) -> Iterator[Finding]:
        for node, room in self.room.items():
            disks = self.facts[node]["host"]["disks"]
            disks = {**disks, "docker": self._docker(node).get("disk") or disks["releases"]}
            for mount, free in {disk["mount"]: disk["free"] for disk in disks.values()}.items():
                parts = {kind: size for kind, size in room.items() if size and disks[kind]["mount"] == mount}
                if sum(parts.values()) > free:
                    detail = ", ".join(f"{kind} {human(size)}" for kind, size in parts.items())
                    message = f"The disk at {mount} has {human(free)} free and needs {human(sum(parts.values()))}"
                    gain = prunable[node] if disks["models"]["mount"] == mount else 0
                    remedy = f"`gb10 weights --prune` would free {human(gain)}." if gain else _NOTHING_TO_PRUNE
                    yield Finding("disk", "fail", f"{message} ({detail}).", remedy, node)
