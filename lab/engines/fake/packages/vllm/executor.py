"""The engine's side of the ranks: gather them, step them and notice their loss."""

import asyncio
import importlib
import json
import os
from argparse import Namespace
from contextlib import suppress
from typing import Any

from . import __version__, model
from .log import log


def shape(options: Namespace) -> str:
    """Describe what all native ranks must agree on."""
    return f"tp={options.tensor_parallel_size} pp={options.pipeline_parallel_size} nnodes={options.nnodes}"


class Executor:
    """All ranks of one model."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._links: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._arrivals: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
        self._echoes: asyncio.Queue[bytes] = asyncio.Queue()
        self._ray_nodes: set[str] = set()
        self._tasks: list[asyncio.Task[None]] = []
        # Only Ray reports a lost rank. In native mode the engine just waits for it.
        self.dead = asyncio.Event()

    async def start(self) -> None:
        """Return once every rank has loaded the model."""
        options = self._options
        on_ray = options.distributed_executor_backend == "ray"
        if not on_ray and options.nnodes == 1:
            self._check_world(1)
            await asyncio.to_thread(model.load, options.model)
            return
        host = os.environ.get("VLLM_HOST_IP", "127.0.0.1") if on_ray else options.master_addr
        port = 0 if on_ray else options.master_port
        listener = await asyncio.start_server(lambda *link: self._arrivals.put_nowait(link), host, port)
        try:
            if on_ray:
                await asyncio.to_thread(self._spawn_on_ray, host, listener.sockets[0].getsockname()[1])
                self._tasks.append(asyncio.create_task(self._watch_ray()))
                expected = set(range(len(self._ray_nodes)))
            else:
                self._check_world(options.nnodes)
                await asyncio.to_thread(model.load, options.model)
                expected = set(range(1, options.nnodes))
            while expected:
                expected.remove(await self._admit(expected))
        finally:
            listener.close()

    async def step(self) -> None:
        """Send one message to every rank and wait, for ever if need be, until all have answered."""
        for _, writer in self._links:
            writer.write(b"step\n")
        for _ in self._links:
            await self._echoes.get()

    def _check_world(self, gpus: int) -> None:
        world = self._options.tensor_parallel_size * self._options.pipeline_parallel_size
        if world != gpus:
            raise ValueError(f"World size ({world}) does not match the number of available GPUs ({gpus}).")

    def _spawn_on_ray(self, host: str, port: int) -> None:
        importlib.import_module("torch")
        ray = importlib.import_module("ray")
        ray.init()
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"]["GPU"]]
        if host not in [node["NodeManagerAddress"] for node in nodes]:
            raise ValueError(f"No available node types can fulfill resource request {{'node:{host}': 0.001, 'GPU': 1}}")
        self._check_world(len(nodes))
        for rank, node in enumerate(sorted(nodes, key=lambda node: node["NodeManagerAddress"] != host)):
            arguments = ["-m", "vllm.rank", host, str(port), str(rank), str(self._options.model)]
            # A node without a VLLM_HOST_IP of its own must not inherit the driver's.
            ray.spawn(node["NodeID"], arguments, {**os.environ, "VLLM_HOST_IP": node["NodeManagerAddress"]})
            self._ray_nodes.add(node["NodeID"])

    async def _admit(self, expected: set[int]) -> int:
        reader, writer = await self._arrivals.get()
        peer = writer.get_extra_info("peername")[0]
        line = await reader.readline()
        if not line:
            raise RuntimeError(f"Connection closed by peer [{peer}]")
        hello: dict[str, Any] = json.loads(line)
        name = f"Rank {hello['rank']} at {peer}"
        if hello["failure"]:
            raise RuntimeError(f"{name} failed to start:\n{hello['failure'].rstrip()}")
        if hello["version"] != __version__:
            raise RuntimeError(f"{name} runs vLLM {hello['version']}, but the engine runs {__version__}.")
        if hello["shape"] not in (None, shape(self._options)):
            raise RuntimeError(f"{name} was started with {hello['shape']}, the engine with {shape(self._options)}.")
        if hello["rank"] not in expected:
            raise RuntimeError(f"{name} is not one of the missing ranks {sorted(expected)}.")
        log(f"{name} is ready.")
        self._links.append((reader, writer))
        self._tasks.append(asyncio.create_task(self._listen(reader)))
        return int(hello["rank"])

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while echo := await reader.readline():
                self._echoes.put_nowait(echo)
        if self._ray_nodes:
            self.dead.set()

    async def _watch_ray(self) -> None:
        ray = importlib.import_module("ray")
        with suppress(OSError):
            while self._ray_nodes <= {node["NodeID"] for node in await asyncio.to_thread(ray.nodes) if node["Alive"]}:
                await asyncio.sleep(1)
        self.dead.set()
