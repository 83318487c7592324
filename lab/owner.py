"""Use a lab cluster as its owner would: edit the inventory, run playbooks and `gb10`, and ask the model."""

from __future__ import annotations

import builtins
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from .cluster import Lab
from .host import LabError

ROOT = Path(__file__).resolve().parents[1]
QUESTION = "What is the capital of France?"
UNITS = ("ray-head", "ray-worker", "vllm-serve")
_T = TypeVar("_T")


def eventually(condition: Callable[[], _T], seconds: float = 60) -> _T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not true after {seconds} s")
        time.sleep(0.3)
    return value


def environment() -> dict[str, str]:
    """Return the variables for an owner's program, without those of a Molecule run around it."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "MOLECULE_"))}
    return kept


@dataclass(frozen=True)
class Result:
    status: int
    output: str

    @property
    def text(self) -> str:
        """The output on one line, since Ansible folds long messages."""
        return " ".join(self.output.split())

    @property
    def changed(self) -> int:
        return sum(int(count) for count in re.findall(r"\bchanged=(\d+)", self.output))


class Owner:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    def set(self, **variables: Any) -> None:
        """Edit the group's variables; None deletes one."""
        inventory = yaml.safe_load(self.lab.hosts_file.read_text())
        merged = inventory["spark"]["vars"] | variables
        inventory["spark"]["vars"] = {name: value for name, value in merged.items() if value is not None}
        self.lab.hosts_file.write_text(yaml.safe_dump(inventory, sort_keys=False))

    def get(self, name: str) -> Any:
        return yaml.safe_load(self.lab.hosts_file.read_text())["spark"]["vars"].get(name)

    @contextmanager
    def trying(self, **variables: Any) -> Iterator[None]:
        """Edit the inventory for the length of a block."""
        before = {name: self.get(name) for name in variables}
        self.set(**variables)
        try:
            yield
        finally:
            self.set(**before)

    def start(self, program: str, *arguments: str, offline: bool = False, **env: str) -> subprocess.Popen[str]:
        """Start one of the environment's programs in the checkout; if `offline`, in an empty network namespace."""
        # SSH enters the lab by itself. The bench's HTTP would go to this machine's own network.
        network = ["unshare", "--net"] if offline else self.lab.on_lan() if arguments[:1] == ("bench",) else []
        return subprocess.Popen(
            [*network, str(Path(sys.executable).with_name(program)), *arguments],
            cwd=ROOT,
            env=environment() | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def start_play(self, playbook: str = "site.yml", *options: str, **env: str) -> subprocess.Popen[str]:
        return self.start("ansible-playbook", playbook, "-i", str(self.lab.inventory), *options, offline=False, **env)

    def finish(self, process: subprocess.Popen[str], fails: bool | None = False) -> Result:
        """Wait for a program, which has to fail or succeed as `fails` says; None takes either."""
        output, _ = process.communicate()
        if fails is not None and fails != bool(process.returncode):
            raise AssertionError(f"{process.args!r} ended with status {process.returncode}:\n{output}")
        return Result(process.returncode, output)

    def play(self, playbook: str = "site.yml", *options: str, fails: bool | None = False, **env: str) -> Result:
        return self.finish(self.start_play(playbook, *options, **env), fails)

    def play_with_defaults(self) -> Result:
        """Run site.yml as from a folder without our ansible.cfg."""
        with tempfile.NamedTemporaryFile(suffix=".cfg") as empty:
            return self.play(ANSIBLE_CONFIG=empty.name, ANSIBLE_COLLECTIONS_PATH=str(ROOT / "collections"))

    def gb10(self, command: str, *options: str, fails: bool | None = False) -> Result:
        return self.finish(self.start("gb10", command, "-i", str(self.lab.inventory), *options), fails)

    def sh(self, node: str, script: str, ok: Collection[int] = (0,)) -> str:
        """Return the output of a script, which has to end with one of the statuses in `ok`."""
        done = self.lab.exec(node, "sh", "-c", script, check=False)
        if done.returncode not in ok:
            raise LabError(f"`{script}` exited {done.returncode} on {node}:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def existing(self, node: str, *patterns: str) -> list[str]:
        """Return the paths on a node that match one of these shell patterns."""
        script = f'for path in {" ".join(patterns)}; do if [ -e "$path" -o -L "$path" ]; then echo "$path"; fi; done'
        return self.sh(node, script).splitlines()

    def processes(self, node: str, options: str) -> list[str]:
        """Return the ids of the processes that pgrep finds. Its status 1 means none, and the others are errors."""
        return self.sh(node, f"exec pgrep {options}", ok=(0, 1)).split()

    def unit_files(self, node: str, prefix: str) -> list[str]:
        """Return the names of a node's unit files that start with `prefix`."""
        lines = self.sh(node, "systemctl list-unit-files --no-legend --type=service").splitlines()
        return [line.split()[0] for line in lines if line.startswith(prefix)]

    def unit_property(self, node: str, unit: str, name: str = "ActiveState") -> str:
        return self.sh(node, f"systemctl show --value --property={name} {unit}")

    def deployment(self, node: str) -> dict[str, Any]:
        found: dict[str, Any] = json.loads(self.sh(node, "cat /etc/gb10/deployment.json"))
        return found

    def variables(self, node: str) -> dict[str, str]:
        """The owner's variables in a node's deployment."""
        return dict(json.loads(self.sh(node, "cat /etc/gb10/secret-env.json"))["env"])

    def invocations(self) -> dict[str, str]:
        """Something that changes whenever one of a node's units restarts."""
        return {node: self.sh(node, f"systemctl show -p InvocationID {' '.join(UNITS)}") for node in self.lab.nodes}

    def versions(self, *nodes: str) -> builtins.set[str]:
        """The versions of vLLM that serve on the nodes, or would after a reboot."""
        # A job, such as the rehearsal, runs a staged release beside the one that serves.
        running = "all=$(ps -u gb10 -ww -o cgroup:200,args || [ $? = 1 ]); echo \"$all\" | sed '/^[^ ]*gb10-job-/d'"
        enabled = f"systemctl is-enabled {' '.join(UNITS)} | grep -qx enabled"
        script = f"set -e; {running}; if {enabled}; then cat /etc/gb10/deployment.json; fi"
        found = " ".join(self.sh(node, script) for node in nodes or self.lab.nodes)
        return set(re.findall(r"/opt/gb10/releases/(\d[\d.]+)", found))

    def port(self, head: str = "spark1") -> int:
        return int(json.loads(self.sh(head, "cat /etc/gb10/gateway/settings.json"))["port"])

    def ask(self, head: str = "spark1", seconds: int = 20) -> str:
        """The model's answer to QUESTION, asked from the LAN; empty if there is none."""
        deployment = self.deployment(head)
        messages = [{"role": "user", "content": QUESTION}]
        body = {"model": deployment["model"]["served_as"], "messages": messages, "max_tokens": 16, "temperature": 0}
        url = f"http://{self.lab.address(head)}:{self.port(head)}/v1/chat/completions"
        headers = f"Authorization: Bearer {self.sh(head, 'cat /etc/gb10/api-key')}\nContent-Type: application/json\n"
        curl = ["curl", "--silent", "--fail", f"-m{seconds}", "--header", "@-", "--data", json.dumps(body), url]
        done = self.lab.exec("lan", *curl, stdin=headers, check=False)
        return "" if done.returncode else str(json.loads(done.stdout)["choices"][0]["message"]["content"])
