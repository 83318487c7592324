"""Somebody with a folder of their own, in which `gb10 init` writes the inventory."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from lab.owner import Owner, Result


class Admin:
    def __init__(self, owner: Owner, folder: Path, *options: str, nodes: Sequence[str] = ()) -> None:
        self._owner, self.folder, lab = owner, folder, owner.lab
        hosts = [f"{owner.get('ansible_user')}@{lab.address(node)}" for node in nodes or lab.nodes]
        key, ssh = owner.get("ansible_ssh_private_key_file"), owner.get("ansible_ssh_common_args")
        self.said = self.gb10("init", *hosts, "--private-key", key, "--ssh-common-args", ssh, *options).text

    def gb10(self, command: str, *options: str, fails: bool = False) -> Result:
        return self._owner.finish(self._owner.start("gb10", command, "-i", str(self.folder), *options), fails)

    def changes(self, *options: str) -> int:
        """Run `gb10 up`, and return how many tasks have changed something."""
        output = self.gb10("up", "--json", *options).output
        return int(json.loads(output[output.index("{\n") :])["changed"])

    def text(self) -> str:
        return "".join(path.read_text() for path in self.folder.rglob("*") if path.is_file())
