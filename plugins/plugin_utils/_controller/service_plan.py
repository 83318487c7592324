"""What each node's units run. All ranks of a replica are rendered from the same options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._node import paths
from ...module_utils._node.facts import Facts
from ...module_utils._node.store import Json, digest
from . import environment, ring, serve_args
from .cabling import Cabling
from .fabric_plan import Fabric
from .settings import Settings
from .split import Split

# Left unset, vLLM takes all memory, which a Spark shares with its system.
_MEMORY_FRACTION = 0.75
_RENDEZVOUS_PORTS = range(29600, 29900)


def options(settings: Settings) -> dict[str, Any]:
    """The owner's serve options over ours, before the split and the ranks are known."""
    given = {name: value for name, value in settings.vllm_args.items() if value is not None}
    name = settings.model.rpartition("/")[2] if settings.model.startswith("/") else settings.model
    return {"served-model-name": name, "gpu-memory-utilization": _MEMORY_FRACTION, **given}


def served_as(settings: Settings) -> str:
    names = options(settings)["served-model-name"]
    return str(names[0] if isinstance(names, list) else names)


def groups(settings: Settings, wiring: Cabling) -> list[Sequence[str]]:
    """The nodes of each replica. They are neighbours on the cable, so in a ring each pair has a link of its own."""
    size = settings.replica_size
    return [wiring.order[first : first + size] for first in range(0, len(wiring.order), size)]


def uses_ray(settings: Settings, wiring: Cabling, size: int) -> bool:
    return settings.executor == "ray" and size > 1 and not ring.is_square(wiring, size)


@dataclass(frozen=True)
class Replica:
    """The nodes that serve one copy of the model, in rank order."""

    settings: Settings
    facts: Mapping[str, Facts]
    fabric: Fabric
    nodes: Sequence[str]
    release_id: str
    model: Json
    split: Split

    @property
    def uses_ray(self) -> bool:
        return uses_ray(self.settings, self.fabric.cabling, len(self.nodes))

    @property
    def _lead(self) -> str:
        return self.fabric.control[self.nodes[0]].address

    @property
    def _ray_head(self) -> str | None:
        return f"{self._lead}:{self.settings.ray_port}" if self.uses_ray else None

    @property
    def _rendezvous_port(self) -> int:
        """It depends on who takes part, so that a rank on a node that has left does not knock at it."""
        return _RENDEZVOUS_PORTS[int(digest(list(self.nodes)), 16) % len(_RENDEZVOUS_PORTS)]

    def env(self, node: str) -> dict[str, str]:
        env = environment.base(self.settings, node, self.nodes, self.fabric, self.facts, self.release_id)
        if self.uses_ray:
            env |= environment.ray(self.settings, self._lead)
        return environment.with_owners(self.settings, env)

    def argv(self, node: str) -> list[str]:
        """The options after the model; empty on a Ray worker, which runs no server of its own."""
        rank = self.nodes.index(node)
        if self.uses_ray and rank:
            return []
        planned: dict[str, Any] = {
            "tensor-parallel-size": self.split.tensor,
            "pipeline-parallel-size": self.split.pipeline,
            "host": self._lead,
            "port": self.settings.engine_port,
        }
        if self.uses_ray:
            planned["distributed-executor-backend"] = "ray"
        elif len(self.nodes) > 1:
            planned |= {"distributed-executor-backend": "mp", "nnodes": len(self.nodes), "node-rank": rank}
            planned |= {"master-addr": self._lead, "master-port": self._rendezvous_port, "headless": bool(rank)}
        return serve_args.to_argv({**options(self.settings), **planned})

    def _container(self) -> Json:
        """Every unit gets the serve arguments, since its container has to see the files that they name."""
        if self.settings.runtime != "container":
            return {}
        unset = sorted(name for name, value in self.settings.env.items() if value is None)
        return {"container": {"arguments": [word for word in self.argv(self.nodes[0]) if "/" in word], "unset": unset}}

    def _unit(self, node: str, program: str, arguments: list[str], **needs: object) -> Json:
        own = [self.fabric.control[node].address, *(str(half.address.ip) for half in self.fabric.halves[node])]
        # On the lead, vllm-serve waits for the memory, and Ray's head need not.
        if "memory" not in self.settings.skip_checks and "--head" not in arguments:
            needs["memory"] = options(self.settings)["gpu-memory-utilization"]
        folder = "" if self.settings.runtime == "container" else f"{paths.RELEASES / self.release_id}/venv/bin/"
        return {
            **self._container(),
            "release": self.release_id,
            "argv": [folder + program, *arguments],
            "env": self.env(node),
            "needs": {"addresses": sorted(set(own)), "ray_head": None, "ray_nodes": [], **needs},
        }

    def _ray_units(self, node: str) -> dict[str, Json]:
        start = [
            "start",
            "--block",
            f"--node-ip-address={self.fabric.control[node].address}",
            "--num-gpus=1",
            f"--object-store-memory={self.settings.ray_object_store_mib * 2**20}",
            "--disable-usage-stats",
        ]
        if node != self.nodes[0]:
            joining = [*start, f"--address={self._ray_head}"]
            return {"ray-worker": self._unit(node, "ray", joining, ray_head=self._ray_head)}
        head = [
            "--head",
            f"--port={self.settings.ray_port}",
            "--include-dashboard=false",
            f"--temp-dir={paths.RAY_TEMP}",
        ]
        return {"ray-head": self._unit(node, "ray", [*start, *head])}

    def rehearsal(self, node: str) -> Json:
        """What the release has to accept before anything stops. A Ray worker loads what its lead does."""
        return {
            **self._container(),
            "release": self.release_id,
            "arguments": ["serve", self.model["path"], *(self.argv(node) or self.argv(self.nodes[0]))],
            "env": self.env(node),
        }

    def deployment(self, node: str) -> Json:
        units = self._ray_units(node) if self.uses_ray else {}
        if argv := self.argv(node):
            peers = [self.fabric.control[peer].address for peer in self.nodes] if self.uses_ray else []
            serve = ["serve", self.model["path"], *argv]
            units["vllm-serve"] = self._unit(node, "vllm", serve, ray_head=self._ray_head, ray_nodes=peers)
        return {
            "release": self.release_id,
            "model": self.model,
            "nodes": list(self.nodes),
            "addresses": {name: self.fabric.control[name].address for name in self.nodes},
            "cluster": self.settings.names,
            "version": self.settings.vllm_version,
            **({"image": self.settings.image} if self.settings.runtime == "container" else {}),
            "start_timeout": self.settings.start_timeout,
            "known_answer": None if "answer" in self.settings.skip_checks else self.settings.known_answer,
            "leads": node == self.nodes[0],
            "engine": f"http://{self._lead}:{self.settings.engine_port}",
            "ray_head": self._ray_head,
            "units": units,
        }
