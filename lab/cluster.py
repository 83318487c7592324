"""The lab as tests, benchmarks and the command line see it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lab import cabling, dhcp, disk, host, image, inventory, network, processes
from lab.cabling import SWITCH, Cables, Port
from lab.host import LabError, UsageError
from lab.layout import LAN, MANAGEMENT, Layout, address, lan_address, node_name, node_number
from lab.machine import Machine, remove_nspawn_state
from lab.mirror import Mirror

ENGINES = ("real", "fake")


@dataclass
class _Record:
    """What `up` decided, and what later commands changed."""

    image: str
    cuda: str
    nodes: list[str]
    cables: Cables
    moved: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, layout: Layout) -> _Record:
        try:
            data = json.loads((layout.folder / "lab.json").read_text())
        except FileNotFoundError:
            raise LabError(f"the lab {layout.name!r} is not up; start it with `python -m lab up`") from None
        cables = {Port(*near): Port(*far) if far else None for near, far in data["cables"]}
        return cls(data["image"], data["cuda"], data["nodes"], cables, data["moved"])

    def save(self, layout: Layout) -> None:
        data = {**vars(self), "cables": list(self.cables.items())}
        host.write_atomically(layout.folder / "lab.json", json.dumps(data))


class Lab:
    """A handle on one lab. It holds no state, so any process can make one for a lab that is already up."""

    def __init__(self, name: str | None = None) -> None:
        self._layout = Layout(name or os.environ.get("GB10_LAB") or "lab")
        self.name = self._layout.name
        self.folder = self._layout.folder
        self.inventory = self._layout.inventory
        self.hosts_file = self.inventory / "hosts.yml"
        self.mirror = Mirror(self._layout)

    @property
    def nodes(self) -> list[str]:
        """The Sparks, in the order of their numbers."""
        return _Record.load(self._layout).nodes

    @property
    def cables(self) -> dict[str, str]:
        """Each cabled port and its far end."""
        return {str(near): str(far or SWITCH) for near, far in sorted(_Record.load(self._layout).cables.items())}

    def address(self, node: str) -> str:
        """Return a node's management address."""
        return _Record.load(self._layout).moved.get(node, address(node))

    def up(self, nodes: int | None = None, topology: str | None = None, engine: str = "real") -> Path:
        """Boot bare nodes, in place of any lab of this name, and return the inventory folder."""
        from lab import engines  # Only `up` needs the builders, and `exec` has to start quickly.

        count, topology = cabling.choose(nodes, topology)
        if engine not in ENGINES:
            raise UsageError(f"the engine is one of {', '.join(ENGINES)}, not {engine!r}")
        host.require_root()
        host.install_tools()
        with ThreadPoolExecutor() as pool:
            root = pool.submit(image.ensure)
            try:
                cuda = engines.cuda_home(host.CACHE)
                content = engines.prepare(engine, host.CACHE)
            except engines.EngineError as error:
                raise LabError(str(error)) from error
            names = [node_name(number) for number in range(1, count + 1)]
            record = _Record(str(root.result()), str(cuda), names, {})
        with host.locked(self._layout.lock):
            self._clear()
            try:
                self._create(record, cabling.usual(count, topology))
                self.mirror.start(content.wheel_dirs, content.models, content.files, image.upstream(root.result()))
                self._boot(record, [*names, LAN])
                variables = inventory.variables(self._layout, content.variables(self.mirror.url))
                self.hosts_file.write_text(inventory.render(names, variables))
            except BaseException:
                self._clear()
                raise
        return self.inventory

    def down(self) -> None:
        """Remove all that `up` made, however far it got."""
        host.require_root()
        with host.locked(self._layout.lock):
            self._clear()

    def save(self, copy: Path) -> None:
        """Shut the lab down and move it to the new folder `copy`, which has to be on the lab's file system."""
        with self._changing() as record:
            machines = [self._machine(node) for node in (*record.nodes, LAN)]
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda machine: machine.stop(hard=False), machines))
            self._halt()
            copy.parent.mkdir(parents=True, exist_ok=True)
            self.folder.rename(copy)

    def restore(self, copy: Path) -> None:
        """Boot a copy of a saved lab, in place of any lab of this name."""
        host.require_root()
        with host.locked(self._layout.lock):
            self._clear()
            try:
                host.run("cp", "--archive", "--reflink=auto", copy, self.folder)
                self.hosts_file.write_text(inventory.moved(self.hosts_file.read_text(), self._layout))
                record = _Record.load(self._layout)
                network.create(self._layout)
                dhcp.serve(self._layout, record.image, record.moved)
                for node in (*record.nodes, LAN):
                    network.attach(self._layout, node)
                network.recable(self._layout, {}, record.cables)
                self.mirror.resume()
                self._boot(record, [*record.nodes, LAN])
            except BaseException:
                self._clear()
                raise

    def add(self) -> str:
        """Boot and cable one more node, list it in hosts.yml, and return its name."""
        with self._changing() as record:
            numbers = [node_number(node) for node in record.nodes]
            number = min(set(range(1, len(numbers) + 2)) - set(numbers))
            node = node_name(number)
            cables = cabling.grow(record.cables, numbers, number)
            hosts = inventory.with_host(self.hosts_file.read_text(), node)
            self._unbox(node)
            record.nodes = sorted([*record.nodes, node], key=node_number)
            self._recable(record, cables)
            host.write_atomically(self.hosts_file, hosts)
            self._boot(record, [node])
        return node

    def remove(self, node: str) -> None:
        """Take a Spark away, with its disk, its cables and its entry in hosts.yml."""
        with self._changing() as record:
            if node not in record.nodes or record.nodes == [node]:
                raise UsageError(f"cannot remove {node}: the Sparks are {', '.join(record.nodes)}, and one must stay")
            hosts = inventory.without_host(self.hosts_file.read_text(), node)
            self._machine(node).stop(hard=True)
            record.nodes.remove(node)
            self._recable(record, cabling.unplug(record.cables, [Port(node_number(node), port) for port in (0, 1)]))
            network.detach(self._layout, node)
            shutil.rmtree(self._layout.node(node))
            host.write_atomically(self.hosts_file, hosts)

    def cable(self, near: str, far: str) -> None:
        """Cable a port such as `spark1:0` to another port or to `switch`, in place of the cables they had."""
        with self._changing() as record:
            other = None if far == SWITCH else self._port(far)
            self._recable(record, cabling.plug(record.cables, self._port(near), other))

    def unplug(self, port: str) -> None:
        """Take away the cable in a port such as `spark1:0`."""
        with self._changing() as record:
            self._recable(record, cabling.unplug(record.cables, [self._port(port)]))

    def partition(self, node: str, apart: bool) -> None:
        """Part a node from the rest of the LAN, or join it again. Its link stays up."""
        network.isolate(self._layout, node, apart)

    def readdress(self, node: str, host_number: int) -> str:
        """Give a node another address at a renewal of its lease, as a router may, and return it.

        hosts.yml stays as it is, and the lab's SSH client knows the host key at either address.
        """
        with self._changing() as record:
            record.moved[node] = lan_address(host_number)
            record.save(self._layout)
            disk.trust(self._layout, node, record.moved[node])
            dhcp.serve(self._layout, record.image, record.moved)
        self.exec(node, "nmcli", "connection", "up", "LAN", "ifname", MANAGEMENT)
        self._machine(node).wait_for_ssh()
        return record.moved[node]

    def mount_share(self, mount_point: str, *nodes: str) -> Path:
        """Mount the lab's one share on nodes, until they unmount it or restart. Return its folder on the host."""
        (share := self._layout.folder / "share").mkdir(exist_ok=True)
        for node in nodes:
            program = [sys.executable, str(Path(__file__).with_name("shares.py")), str(share)]
            subprocess.run([*program, str(self._machine(node).init()), mount_point], check=True)
        return share

    def command(self, node: str, *argv: str) -> list[str]:
        """Return the host command line that runs `argv` as root on a node, for use with `subprocess.Popen`."""
        return self._machine(node).command(argv)

    def on_lan(self, *command: str) -> list[str]:
        """A command line that runs one of the host's programs in the network of the client `lan`."""
        return [host.tool("nsenter"), f"--net={self._layout.namespace_path(LAN)}", *command]

    def exec(
        self, node: str, *argv: str, stdin: str = "", check: bool = True, timeout: float | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a command as root on a node, with no shell, and capture its output."""
        done = subprocess.run(
            self.command(node, *argv), input=stdin, capture_output=True, text=True, timeout=timeout, check=False
        )
        if check and done.returncode:
            raise LabError(f"`{' '.join(argv)}` exited {done.returncode} on {node}:\n{done.stdout}{done.stderr}")
        return done

    def reboot(self, *nodes: str) -> None:
        """Reboot nodes together, and wait until each answers SSH again."""
        machines = [self._machine(node) for node in dict.fromkeys(nodes)]
        for machine, pid in [(machine, machine.request("reboot")) for machine in machines]:
            machine.wait_for_shutdown(pid)
            machine.wait_for_ssh()

    def poweroff(self, *nodes: str, hard: bool = False) -> None:
        """Shut nodes down; `hard` cuts the power, so that no unit gets to stop."""
        for machine in [self._machine(node) for node in nodes]:
            machine.stop(hard=hard)

    def is_powered(self, node: str) -> bool:
        return self._machine(node).powered()

    def poweron(self, *nodes: str) -> None:
        """Switch nodes on, and wait until each answers SSH."""
        with self._changing() as record:
            self._boot(record, list(nodes))

    @contextmanager
    def _changing(self) -> Iterator[_Record]:
        host.require_root()
        with host.locked(self._layout.lock):
            yield _Record.load(self._layout)

    def _machine(self, node: str) -> Machine:
        host.require_root()
        if node not in (known := [*self.nodes, LAN]):
            raise UsageError(f"the lab {self.name!r} has no node {node!r}; it has {', '.join(known)}")
        return Machine(self._layout, node, self.address(node))

    def _port(self, text: str) -> Port:
        port = Port.parse(text)
        self._machine(node_name(port.node))
        return port

    def _create(self, record: _Record, cables: Cables) -> None:
        self.inventory.mkdir(parents=True)
        # The nodes' disks hold set-user-id programs, which the host's other users must not reach.
        (self.folder / "nodes").mkdir(mode=0o700)
        self._layout.ssh.mkdir(mode=0o700)
        (self._layout.ssh / "known_hosts").touch()
        disk.make_key(self._layout.ssh / "key")
        network.create(self._layout)
        dhcp.serve(self._layout, record.image, record.moved)
        for node in (*record.nodes, LAN):
            self._unbox(node)
        self._recable(record, cables)

    def _unbox(self, node: str) -> None:
        disk.create(self._layout, node)
        network.attach(self._layout, node)

    def _recable(self, record: _Record, cables: Cables) -> None:
        network.recable(self._layout, record.cables, cables)
        record.cables = cables
        record.save(self._layout)

    def _boot(self, record: _Record, nodes: list[str]) -> None:
        machines = [self._machine(node) for node in nodes]
        for machine in machines:
            machine.start(record.image, record.cuda)
        for machine in machines:
            machine.wait_for_ssh()

    def _halt(self) -> None:
        processes.destroy(self._layout.cgroup())
        for namespace in network.namespaces(self._layout):
            # The relays of open SSH connections; each one's client exits when it ends.
            processes.kill(map(int, host.run("ip", "netns", "pids", namespace.name).split()))
            host.run("ip", "netns", "delete", namespace.name)
        for control_socket in self._layout.ssh.glob("*@*"):
            control_socket.unlink(missing_ok=True)  # or its exiting client deletes it in the middle of `_clear`
        remove_nspawn_state(self._layout.namespace("*"))

    def _clear(self) -> None:
        self._halt()
        if self.folder.exists():
            shutil.rmtree(self.folder)
