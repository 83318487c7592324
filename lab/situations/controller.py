"""Make a node the controller, as an owner does who sits at the first Spark."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

from lab.cluster import Lab
from lab.engines.downloads import wheels_with_dependencies
from lab.host import CACHE
from lab.image import LOGIN
from lab.layout import GATEWAY, MIRROR_URL
from lab.owner import ROOT, Result

PASSWORD = "open sesame"


class Controller:
    """The login's shell on one node."""

    def __init__(self, lab: Lab, node: str = "spark1") -> None:
        self._lab, self._node = lab, node

    def sh(self, script: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run a script as the login, without a terminal."""
        shell = ("setsid", "--wait", "runuser", "--login", LOGIN, "--command", script)
        return self._lab.exec(self._node, *shell, stdin=stdin, check=False)

    def install(self, wheel: Path) -> None:
        """Install the command from the mirror, let the login in to the other nodes by name, and make sudo ask."""
        requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        folder = wheels_with_dependencies(CACHE, "controller", requirements, ROOT / "scripts/constraints.txt")
        for file in (wheel, *folder.iterdir()):
            shutil.copy(file, self._lab.mirror.wheels)
        names = " ".join(f"{node}.local" for node in self._lab.nodes if node != self._node)
        done = self.sh(
            f"set -e; (umask 077; cat > .ssh/id_ed25519); ssh-keyscan -t ed25519 {names} > .ssh/known_hosts; "
            "python3 -m venv gb10; gb10/bin/pip install --quiet --no-compile --disable-pip-version-check "
            f"--index-url {MIRROR_URL}/simple --trusted-host {GATEWAY} gb10-cluster",
            stdin=(self._lab.folder / "ssh/key").read_text(),
        )
        assert done.returncode == 0, done.stderr
        for node in self._lab.nodes:
            self._lab.exec(node, "sh", "-c", "chpasswd && rm /etc/sudoers.d/lab", stdin=f"{LOGIN}:{PASSWORD}\n")

    def gb10(self, *arguments: str, fails: bool = False) -> Result:
        """Run the command with -K, and type the password."""
        done = self.sh(shlex.join(["gb10/bin/gb10", *arguments, "-K"]), stdin=f"{PASSWORD}\n")
        if fails != bool(done.returncode):
            raise AssertionError(f"gb10 {arguments} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
        return Result(done.returncode, done.stdout + done.stderr * fails)
