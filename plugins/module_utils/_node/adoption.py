"""Find the files by which others configure the QSFP ports, and work out what is left once we take some over."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from . import claims, paths
from .claims import Device
from .errors import NodeError
from .hardware import PORT_OF
from .store import read_text

NETPLAN_FOLDERS = ("lib/netplan", "etc/netplan", "run/netplan")
_PROFILE_FOLDERS = tuple(f"{top}/NetworkManager/system-connections" for top in ("usr/lib", "etc", "run"))
_NO_PROFILE = re.compile(r"^\.|(~|\.(bak|orig|rej|tmp|swp|nmmeta|dpkg-\w+))$")


class Survey:
    """The owner's network files. Only paths and interface names may leave the node."""

    def __init__(self, devices: Sequence[Device], root: Path = Path("/")) -> None:
        def texts(folders: Sequence[str], pattern: str) -> dict[str, str]:
            found = [path for folder in folders for path in sorted((root / folder).glob(pattern))]
            return {f"/{path.relative_to(root)}": read_text(path) or "" for path in found if path.name[0] != "."}

        self.devices = devices
        files = texts(NETPLAN_FOLDERS, "*.yaml")
        files.pop(str(paths.NETPLAN), None)
        parsed = {path: claims.parse_netplan(text) for path, text in files.items()}
        self.netplan = claims.Netplan({path: each for path, each in parsed.items() if each is not None}, devices)
        self.unreadable = {
            path: set(re.findall(r"\w+", re.sub(r"#.*", "", files[path]))) for path in files if parsed[path] is None
        }
        self.profiles = {
            path: text
            for path, text in texts(_PROFILE_FOLDERS, "*").items()
            if not _NO_PROFILE.search(Path(path).name) and not re.match(r"/run/.*/netplan-", path)
        }

    def foreign(self) -> dict[str, list[str]]:
        """The QSFP interfaces that each file names."""
        named = {path: self.netplan.named_by(path) for path in self.netplan.networks} | self.unreadable
        named |= {path: claims.profile_names(text, self.devices) for path, text in self.profiles.items()}
        return {path: sorted(names & PORT_OF.keys()) for path, names in named.items() if names & PORT_OF.keys()}

    def without(self, interfaces: Collection[str]) -> dict[str, str | None]:
        """The new text of each file that names one of the interfaces; None if it goes."""
        taken = set(interfaces)
        for path, words in self.unreadable.items():
            if words & taken:
                raise NodeError(
                    f"{path} cannot be read as a netplan file, so nothing was changed. "
                    "Mend it until `sudo netplan get` passes, and check that python3-yaml is installed."
                )
        return self.netplan.without(taken) | {
            path: claims.profile_without(text, self.devices, taken)
            for path, text in self.profiles.items()
            if claims.profile_names(text, self.devices) & taken
        }
