"""Find the owner's files that configure the QSFP ports, and compute their text without the ports that we adopt."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ..base.errors import NodeError
from ..base.store import read_text
from ..schema import paths
from ..schema.hardware import PORT_OF
from . import foreign_config
from .foreign_config import Device

NETPLAN_FOLDERS = ("lib/netplan", "etc/netplan", "run/netplan")
_PROFILE_FOLDERS = tuple(f"{top}/NetworkManager/system-connections" for top in ("usr/lib", "etc", "run"))
_NO_PROFILE = re.compile(r"^\.|(~|\.(bak|orig|rej|tmp|swp|nmmeta|dpkg-\w+))$")


class ForeignFiles:
    """The owner's network files. Only paths and interface names may leave the node."""

    def __init__(self, devices: Sequence[Device], root: Path = Path("/")) -> None:
        def texts(folders: Sequence[str], pattern: str) -> dict[str, str]:
            found = [path for folder in folders for path in sorted((root / folder).glob(pattern))]
            return {f"/{path.relative_to(root)}": read_text(path) or "" for path in found if path.name[0] != "."}

        self.devices = devices
        files = texts(NETPLAN_FOLDERS, "*.yaml")
        files.pop(str(paths.NETPLAN), None)
        parsed = {path: foreign_config.parse_netplan(text) for path, text in files.items()}
        self.netplan = foreign_config.Netplan(
            {path: each for path, each in parsed.items() if each is not None}, devices
        )
        self.unreadable = {
            path: set(re.findall(r"\w+", re.sub(r"#.*", "", files[path]))) for path in files if parsed[path] is None
        }
        self.profiles = {
            path: text
            for path, text in texts(_PROFILE_FOLDERS, "*").items()
            if not _NO_PROFILE.search(Path(path).name) and not re.match(r"/run/.*/netplan-", path)
        }

    def foreign(self) -> dict[str, list[str]]:
        """Return the QSFP interfaces that each file names."""
        named = {path: self.netplan.named_by(path) for path in self.netplan.networks} | self.unreadable
        named |= {path: foreign_config.profile_names(text, self.devices) for path, text in self.profiles.items()}
        return {path: sorted(names & PORT_OF.keys()) for path, names in named.items() if names & PORT_OF.keys()}

    def addressless(self) -> dict[str, bool]:
        """Tell, for each file that names QSFP interfaces and gives no address, whether it would win over ours."""
        found = {}
        for path, names in self.foreign().items():
            if path in self.profiles:
                keys = foreign_config.parse_profile(self.profiles[path])
                if not foreign_config.gives_addresses(keys):
                    found[path] = foreign_config.outranks(keys)
            elif path in self.netplan.networks and not self.netplan.gives_addresses(path, names):
                found[path] = self.netplan.outranks(path, names)
        return found

    def without(self, interfaces: Collection[str]) -> dict[str, str | None]:
        """Return the new text of each file that names one of the interfaces; None if the file is to be deleted."""
        taken = set(interfaces)
        for path, words in self.unreadable.items():
            if words & taken:
                raise NodeError(
                    f"{path} cannot be read as a netplan file, so nothing was changed. "
                    "Mend it until `sudo netplan get` passes, and check that python3-yaml is installed."
                )
        return self.netplan.without(taken) | {
            path: foreign_config.profile_without(text, self.devices, taken)
            for path, text in self.profiles.items()
            if foreign_config.profile_names(text, self.devices) & taken
        }
