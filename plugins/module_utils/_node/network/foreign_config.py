"""Find the interfaces that netplan files and NetworkManager profiles name, and remove interfaces from those files.

Everything here works on text. That text may hold passwords, so no error quotes it.
"""

import configparser
import copy
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePath

from ..schema import paths
from ..schema.hardware import MTU
from ..schema.json_values import Json

_STACKED = ("bonds", "bridges", "vrfs", "vlans")
_OVERRIDDEN = {"dhcp4", "dhcp6", "optional", "match", "set-name"}
_OFF = ("false", "no", "off", "n")
# What a later file may say about one of our interfaces without changing the result.
_AGREEING = {"mtu": (str(MTU),), "dhcp4": _OFF, "dhcp6": _OFF, "accept-ra": _OFF, "link-local": ([],)}


@dataclass(frozen=True)
class Device:
    name: str
    mac: str = ""
    driver: str = ""


def parse_netplan(text: str) -> Json | None:
    """Return the `network` mapping, or None. Scalars stay text, as for netplan: a password 0123 is no number."""
    try:
        import yaml  # netplan depends on it
    except ImportError:
        return None
    try:
        document = json.loads(json.dumps(yaml.load(text, Loader=yaml.BaseLoader) or {}))  # without shared aliases
        network: Json = document.get("network") or {}
        sections = [network.get(kind) or {} for kind in ("ethernets", *_STACKED)]
        entries = [entry or {} for section in sections for key, entry in section.items() if key != "renderer"]
        parts = [entry.get(key) or {} for entry in entries for key in ("match", "networkmanager", "parameters")]
        return network if all(isinstance(part, dict) for part in parts) else None
    except (yaml.YAMLError, AttributeError, ValueError):
        return None


def render_netplan(network: Json) -> str:
    import yaml

    class Plain(yaml.SafeDumper):
        """Writes true and 9000 without quotes again."""

    Plain.yaml_implicit_resolvers = {key: yaml.SafeDumper.yaml_implicit_resolvers[key] for key in ("", "~")}
    return yaml.dump({"network": network}, Dumper=Plain, sort_keys=False, allow_unicode=True)


def _entries(network: Json, *kinds: str) -> dict[str, Json]:
    return {key: entry or {} for kind in kinds for key, entry in (network.get(kind) or {}).items() if key != "renderer"}


def _passthrough(entry: Json) -> Json:
    found: Json = (entry.get("networkmanager") or {}).get("passthrough") or {}
    return found


def _matches_list(value: str, patterns: str) -> bool:
    """Match a NetworkManager list: one plain pattern has to fit, and every one that starts with & or !."""
    optional, mandatory = [], []
    for pattern in filter(None, patterns.split(";")):
        glob = pattern.lstrip("|&")
        fits = fnmatchcase(value, glob.removeprefix("!")) != glob.startswith("!")
        if pattern[0] in "&!":
            mandatory.append(fits)
        else:
            optional.append(fits)
    return all(mandatory) and (any(optional) or not optional)


def _profile_tests(keys: Mapping[str, str], device: Device) -> list[bool]:
    """Return one result for each way in which a profile picks its device."""
    mac = keys.get("ethernet.mac-address") or keys.get("802-3-ethernet.mac-address")
    tests = [mac.lower() == device.mac] if mac else []
    if name := keys.get("connection.interface-name"):
        tests.append(name == device.name)
    lists = {"match.interface-name": device.name, "match.driver": device.driver}
    return tests + [_matches_list(value, keys[key]) for key, value in lists.items() if keys.get(key)]


def _selects_device(key: str, entry: Json, device: Device) -> bool:
    if entry.get("set-name") == device.name:
        return True
    match, tests = entry.get("match") or {}, _profile_tests(_passthrough(entry), device)
    if "name" in match:
        tests.append(fnmatchcase(device.name, match["name"]))
    if "macaddress" in match:
        tests.append(match["macaddress"].lower() == device.mac)
    if drivers := match.get("driver"):
        globs = [drivers] if isinstance(drivers, str) else drivers
        tests.append(any(fnmatchcase(device.driver, glob) for glob in globs))
    return all(tests) if tests else key == device.name


def gives_addresses(keys: Mapping[str, str]) -> bool:
    """Say whether a profile does more with its device than ask DHCP or leave it without an address."""
    return (
        keys.get("connection.type", "ethernet") not in ("ethernet", "802-3-ethernet")
        or keys.get("ipv4.method", "auto") not in ("auto", "disabled")
        or any(re.match(r"ipv[46]\.address|connection\.(master|controller)", key) for key in keys)
    )


def outranks(keys: Mapping[str, str]) -> bool:
    """Say whether NetworkManager prefers a profile to ours at boot. Among equals it takes the last one used."""
    higher = re.fullmatch(r"\+?0*[1-9]\d*", keys.get("connection.autoconnect-priority", "0"))
    return bool(higher) and keys.get("connection.autoconnect") != "false"


def _is_fallback(keys: Mapping[str, str]) -> bool:
    """Say whether this is a saved "Wired connection": it has no address, and any other profile goes first."""
    return keys.get("connection.autoconnect-priority", "").startswith("-") and not gives_addresses(keys)


def _loses_to_ours(path: str, key: str, entry: Json, names: Collection[str]) -> bool:
    """Tell whether a DHCP-only definition loses to ours, by its priority or because netplan reads our file later."""
    if "networkmanager" in entry:
        return "dhcp4" in entry and "addresses" not in entry and _is_fallback(_passthrough(entry))
    return key in names and entry.keys() <= _OVERRIDDEN and PurePath(path).name < paths.NETPLAN.name


def _lower_ids(entry: Json) -> list[str]:
    return [*(entry.get("interfaces") or []), *([entry["link"]] if "link" in entry else [])]


class Netplan:
    """All netplan files but ours. They are read together: one may use an id that another defines."""

    def __init__(self, networks: Mapping[str, Json], devices: Iterable[Device]) -> None:
        self.networks = dict(sorted(networks.items(), key=lambda item: PurePath(item[0]).name))
        merged: dict[str, Json] = {}
        self.below: dict[str, list[str]] = {}
        for network in self.networks.values():
            for key, entry in _entries(network, "ethernets").items():
                merged.setdefault(key, {}).update(entry)
            for key, entry in _entries(network, *_STACKED).items():
                self.below.setdefault(key, []).extend(_lower_ids(entry))
        self.picked = {device.name: {device.name} for device in devices}
        for key, entry in merged.items():
            self.picked[key] = {device.name for device in devices if _selects_device(key, entry, device)}

    def _interfaces_under(self, key: str, seen: tuple[str, ...] = ()) -> set[str]:
        if key not in self.below or key in seen:
            return self.picked.get(key, set())
        return {name for lower in self.below[key] for name in self._interfaces_under(lower, (*seen, key))}

    def named_by(self, path: str) -> set[str]:
        network, members = self.networks[path], {key for keys in self.below.values() for key in keys}
        keys = [
            key
            for key, entry in _entries(network, "ethernets").items()
            if key in members or not _loses_to_ours(path, key, entry, self.picked[key])
        ]
        return {name for key in (*keys, *_entries(network, *_STACKED)) for name in self._interfaces_under(key)}

    def _definitions(self, path: str, names: Collection[str]) -> dict[str, Json]:
        entries = _entries(self.networks[path], "ethernets", *_STACKED)
        return {key: entry for key, entry in entries.items() if self._interfaces_under(key) & set(names)}

    def gives_addresses(self, path: str, names: Collection[str]) -> bool:
        """Say whether a file gives one of these interfaces an address, or makes it part of another device."""
        stacked = {*self.below, *(key for keys in self.below.values() for key in keys)}
        return any(
            key in stacked
            or entry.get("addresses")
            or "ipv4" in (entry.get("link-local") or ())
            or gives_addresses(_passthrough(entry))
            for key, entry in self._definitions(path, names).items()
        )

    def outranks(self, path: str, names: Collection[str]) -> bool:
        """Say whether a file's definition of one of these interfaces would override ours, or be chosen in its place."""
        later = PurePath(path).name > paths.NETPLAN.name

        def wins(key: str, entry: Json) -> bool:
            if key in names:  # netplan merges it with ours
                differs = any(entry[name] not in fine for name, fine in _AGREEING.items() if name in entry)
                return (later and differs) or "activation-mode" in entry
            if self._renderer(()) == "networkd":  # networkd uses the first file by name
                return key < max(names)
            return outranks(_passthrough(entry))

        return any(wins(key, entry) for key, entry in self._definitions(path, names).items())

    def _replacement_ids(self, taken: set[str]) -> dict[str, dict[str, str]]:
        """Map each id that changes to its new ids and their interfaces: a pattern keeps its other matches."""
        after = {
            key: {f"{key}-{name}" if index else key: name for index, name in enumerate(sorted(names - taken))}
            for key, names in self.picked.items()
            if names & taken and key not in self.below
        }
        while emptied := [
            key
            for key, lower in self.below.items()
            if key not in after and lower and all(after.get(each) == {} for each in lower)
        ]:
            after.update({key: {} for key in emptied})
        return after

    def dissolved(self, taken: set[str]) -> list[str]:
        """Return the bonds, bridges and VLANs that have no underlying interface left once `taken` is removed."""
        return sorted(self._replacement_ids(taken).keys() & self.below.keys())

    def without(self, taken: set[str]) -> dict[str, str | None]:
        """Return the new text of each file that names one of these interfaces; None if nothing is left of it."""
        after = self._replacement_ids(taken)
        left = {path: _strip(self.networks[path], after) for path in self.networks if self.named_by(path) & taken}
        left = {path: network for path, network in left.items() if network != self.networks[path]}
        empty = {path for path, network in left.items() if network.keys() <= {"version", "renderer"}}
        if self._renderer(empty) != self._renderer(()):  # a renderer also applies to the other files' interfaces
            empty = {path for path in empty if "renderer" not in left[path]}
        return {path: None if path in empty else render_netplan(network) for path, network in left.items()}

    def _renderer(self, skipped: Collection[str]) -> str:
        named = [each["renderer"] for path, each in self.networks.items() if "renderer" in each and path not in skipped]
        return str(named[-1]) if named else "networkd"


def _narrowed(entry: Json, name: str, is_copy: bool) -> Json:
    entry = copy.deepcopy(entry or {})
    if "match" in entry:
        entry["match"] = {**(entry["match"] or {}), "name": name}
    if is_copy:
        (entry.get("networkmanager") or {}).pop("uuid", None)
    return entry


def _strip(network: Json, after: Mapping[str, Mapping[str, str]]) -> Json:
    left = copy.deepcopy(network)
    for kind in network.keys() & {"ethernets", *_STACKED}:
        section = {}
        for key, entry in (left[kind] or {}).items():
            if key in after:
                section.update({new: _narrowed(entry, name, new != key) for new, name in after[key].items()})
                continue
            section[key] = entry
            if isinstance(entry, dict) and "interfaces" in entry:
                entry["interfaces"] = [new for old in entry["interfaces"] for new in after.get(old, [old])]
                parameters = entry.get("parameters") or {}
                if after.get(parameters.get("primary", "")) == {}:
                    del parameters["primary"]
        left[kind] = section
        if section.keys() <= {"renderer"}:
            del left[kind]
    return left


def parse_profile(text: str) -> dict[str, str]:
    """Return a keyfile as `section.key`. NetworkManager ignores one that it cannot read, and so do we."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=",))
    try:
        parser.read_string("\n".join(line.strip() for line in text.splitlines()))
    except configparser.Error:
        return {}
    return {f"{section}.{key}": value for section in parser.sections() for key, value in parser[section].items()}


def profile_names(text: str, devices: Iterable[Device]) -> set[str]:
    """Return the names of the devices that a NetworkManager profile configures."""
    keys = parse_profile(text)
    if any(keys.get(f".nmmeta.{flag}") == "true" for flag in ("nm-generated", "external")):
        return set()
    if keys.get("connection.type") not in ("ethernet", "802-3-ethernet"):
        parents = {keys.get("vlan.parent"), keys.get("macvlan.parent")}
        return {device.name for device in devices if device.name in parents}
    if _is_fallback(keys):
        return set()
    return {device.name for device in devices if (tests := _profile_tests(keys, device)) and all(tests)}


def profile_without(text: str, devices: Iterable[Device], taken: set[str]) -> str | None:
    """Return a profile with our interfaces excluded, or None if it fits no others."""
    names = profile_names(text, devices)
    if names <= taken:
        return None
    listed = parse_profile(text).get("match.interface-name", "").split(";")
    patterns = ";".join([*filter(None, listed), *(f"!{name}" for name in sorted(names & taken))])
    rest = re.sub(r"(?m)(^\s*\[match\][^\n]*\n(?:(?!\s*\[).*\n)*?)\s*interface-name\s*=.*\n?", r"\1", text)
    if not re.search(r"(?m)^\s*\[match\]", rest):
        rest += "\n[match]\n"
    return re.sub(r"(?m)^\s*\[match\].*", lambda found: f"{found[0]}\ninterface-name={patterns};", rest, count=1)
