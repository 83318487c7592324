"""Plan what each node's units run. All ranks of a replica are rendered from the same options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ....module_utils._node.base import owners_env
from ....module_utils._node.schema import paths, time_limits
from ....module_utils._node.schema.deployments import (
    Container,
    Deployment,
    HasRuntime,
    Needs,
    Rehearsal,
    ServedModel,
    UnitSpec,
)
from ....module_utils._node.schema.facts import Facts
from ....module_utils._node.schema.json_values import digest
from ....module_utils._node.schema.slots import Slot
from ..config import argument_secrets, memory_budget, presets, secrets, serve_args
from ..config.settings import ModelSettings
from . import compile_jobs, environment
from .models.weights import described
from .network import ring
from .network.cabling import Cabling
from .network.fabric_plan import Fabric
from .split import Split

_RENDEZVOUS_PORTS = range(29600, 29900)


def options(settings: ModelSettings) -> dict[str, Any]:
    """Return our default serve options, overridden by the owner's, before the split and the ranks are known."""
    given = {name: value for name, value in settings.vllm_args.items() if value is not None}
    name = settings.model.rpartition("/")[2] if settings.model.startswith("/") else settings.model
    budget = {} if memory_budget.GIBIBYTES in given else {memory_budget.FRACTION: memory_budget.DEFAULT}
    return {"served-model-name": name, **budget, **given}


def served_as(settings: ModelSettings) -> str:
    names = options(settings)["served-model-name"]
    return str(names[0] if isinstance(names, list) else names)


def groups(settings: ModelSettings, wiring: Cabling, deployed: Sequence[str] = ()) -> list[Sequence[str]]:
    """Return the nodes of each replica. They are neighbours, so in a ring each pair has a link of its own.

    Without all nodes a ring's order is unknown, so those that are `deployed` keep their places.
    """
    known = dict.fromkeys([*(deployed if settings.left_alone else ()), *wiring.order])
    size, order = settings.replica_size, tuple(name for name in known if name in settings.members)
    return [order[first : first + size] for first in range(0, len(order), size)]


def uses_ray(settings: ModelSettings, wiring: Cabling, size: int) -> bool:
    return settings.executor == "ray" and size > 1 and not ring.is_square(wiring, size)


@dataclass(frozen=True)
class Replica:
    """The nodes that serve one copy of the model, in rank order."""

    settings: ModelSettings
    facts: Mapping[str, Facts]
    fabric: Fabric
    nodes: Sequence[str]
    release_id: str
    model: ServedModel
    split: Split
    number: int  # of the model's slot
    slot: Slot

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
        """Derive the port from the node list, so that a removed node cannot reconnect."""
        return _RENDEZVOUS_PORTS[(int(digest(list(self.nodes)), 16) + self.number) % len(_RENDEZVOUS_PORTS)]

    def _compile_jobs(self, node: str) -> int:
        weights = (described(self.facts)[0] or {}).get("weight_bytes", 0)
        share = weights // (self.split.tensor * self.split.pipeline)
        return compile_jobs.choose(self.facts[node]["host"]["memory_total"], share, options(self.settings))

    def env(self, node: str) -> dict[str, str]:
        jobs, facts = self._compile_jobs(node), self.facts
        env = environment.render(
            self.settings, node, self.nodes, self.fabric, facts, self.release_id, jobs, self._ray_head
        )
        return environment.without_owner_overrides(self.settings.on(node), env)

    def shown_env(self, node: str) -> dict[str, str]:
        return self.env(node) | owners_env.masked(secrets.env(self.settings.on(node)))

    def shown_argv(self, node: str) -> list[str]:
        return argument_secrets.masked(self.argv(node), self.settings.vllm_args)

    def _collective_timeouts(self) -> dict[str, int]:
        """Return timeouts that let a rank wait while another compiles. torch allows 10 minutes on NCCL, 30 on Gloo.

        vLLM refuses options that it does not know, and only a wheel's version is known before it is staged.
        """
        settings = self.settings
        is_wheel = settings.runtime == "venv" and not settings.vllm_source
        if len(self.nodes) == 1 or not is_wheel or presets.version_numbers(settings.vllm_version) < (0, 31):
            return {}
        names = ("distributed-timeout-seconds", "cpu-distributed-timeout-seconds")
        seconds = time_limits.longest_start(settings.start_timeout)
        return {name: seconds for name in names if name not in settings.vllm_args}

    def argv(self, node: str) -> list[str]:
        """Return the options after the model; empty on a Ray worker, which runs no server of its own."""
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
        return serve_args.to_argv({**self._collective_timeouts(), **options(self.settings), **planned})

    def _runtime(self, node: str) -> HasRuntime:
        """Return the units' release and container. Each container gets the serve arguments, to see the files named."""
        if self.settings.runtime != "container":
            return {"release": self.release_id}
        unset = sorted(name for name, value in self.settings.on(node).env.items() if value is None)
        container = Container([word for word in self.argv(self.nodes[0]) if "/" in word], unset)
        return {"container": container._asdict(), "release": self.release_id}

    def _unit(
        self, node: str, program: str, arguments: list[str], ray_head: str | None = None, ray_nodes: Sequence[str] = ()
    ) -> UnitSpec:
        own = [self.fabric.control[node].address, *(str(half.address.ip) for half in self.fabric.halves[node])]
        needs = Needs(addresses=sorted(set(own)), ray_head=ray_head, ray_nodes=list(ray_nodes))
        # On the lead, vllm-serve waits for the memory, and Ray's head need not.
        if "memory" not in self.settings.skip_checks and "--head" not in arguments:
            needs["memory"] = memory_budget.fraction(options(self.settings))
        folder = "" if self.settings.runtime == "container" else f"{paths.RELEASES / self.release_id}/venv/bin/"
        return {**self._runtime(node), "argv": [folder + program, *arguments], "env": self.env(node), "needs": needs}

    def _ray_units(self, node: str) -> dict[str, UnitSpec]:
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
            f"--temp-dir={self.slot.ray_temp}",
        ]
        return {"ray-head": self._unit(node, "ray", [*start, *head])}

    def rehearsal(self, node: str) -> Rehearsal:
        """Return the command that the release must accept before anything stops. A Ray worker uses its lead's."""
        arguments = ["serve", self.model["path"], *(self.argv(node) or self.argv(self.nodes[0]))]
        return {"arguments": arguments, "env": self.env(node), **self._runtime(node)}

    def deployment(self, node: str) -> Deployment:
        units = self._ray_units(node) if self.uses_ray else {}
        if argv := self.argv(node):
            peers = [self.fabric.control[peer].address for peer in self.nodes] if self.uses_ray else []
            serve = ["serve", self.model["path"], *argv]
            units["vllm-serve"] = self._unit(node, "vllm", serve, ray_head=self._ray_head, ray_nodes=peers)
        document: Deployment = {
            "release": self.release_id,
            "model": self.model,
            "nodes": list(self.nodes),
            "addresses": {name: self.fabric.control[name].address for name in self.nodes},
            "cluster": self.settings.all_members,
            "version": self.settings.vllm_version,
            "start_timeout": self.settings.start_timeout,
            "known_answer": None if "answer" in self.settings.skip_checks else self.settings.known_answer,
            "leads": node == self.nodes[0],
            "engine": f"http://{self._lead}:{self.settings.engine_port}",
            "ray_head": self._ray_head,
            "public_env": sorted(self.env(node)),
            "units": units,
        }
        return document | {"image": self.settings.image} if self.settings.runtime == "container" else document
