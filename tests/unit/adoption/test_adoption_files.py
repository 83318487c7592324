"""Finding, rewriting and restoring the owner's files."""

import pytest
import yaml
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError
from ansible_collections.gb10.cluster.plugins.module_utils._node.network import foreign_engines, network_backup
from ansible_collections.gb10.cluster.plugins.module_utils._node.network.adoption import ForeignFiles
from ansible_collections.gb10.cluster.plugins.module_utils._node.network.foreign_config import Device

from lab.situations import handmade
from lab.situations.handmade import FIRST, SECOND, WIFI_PASSWORD

BOTH = [SECOND, FIRST]
MAC = "52:54:00:12:34:56"
DEVICES = [
    Device(FIRST, MAC, "mlx5_core"),
    Device(SECOND, "52:54:00:12:34:5a", "mlx5_core"),
    Device("enp1s0f1np1", "52:54:00:12:34:57", "mlx5_core"),
    Device("enP7s7", "52:54:00:12:34:55", "r8127"),
]
FILE = "/etc/netplan/50-own.yaml"
PROFILE = "/etc/NetworkManager/system-connections/own.nmconnection"
WIRED = "[connection]\ntype=ethernet\n"


@pytest.fixture
def survey(tmp_path):
    def make(files):
        for name, text in files.items():
            (tmp_path / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name[1:]).write_text(text)
        return ForeignFiles(DEVICES, tmp_path)

    return make


def ethernets(entries, path=FILE):
    return {path: f"network: {{ethernets: {{{entries}}}}}"}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (handmade.guide_static(10), BOTH),
        (handmade.vllm_docker(11), BOTH),
        (handmade.desktop(1), [FIRST]),
        (handmade.keyfile(1), [SECOND]),
        (handmade.bridge(1), [SECOND]),
        (ethernets(f"a: {{match: {{macaddress: {MAC}}}}}"), [FIRST]),
        (ethernets(f"a: {{match: {{driver: x}}, set-name: {FIRST}}}"), [FIRST]),
        (ethernets("a: {match: {name: 'en*f0np0'}}", "/run/netplan/a.yaml"), BOTH),
        (ethernets(f"{FIRST}: {{mtu: 9000}}", "/lib/netplan/a.yaml"), [FIRST]),
        (ethernets(f"{FIRST}: {{dhcp4: true}}", "/etc/netplan/80-later.yaml"), [FIRST]),
        (
            ethernets(f"NM-1: {{match: {{}}, networkmanager: {{passthrough: {{match.interface-name: {FIRST}}}}}}}"),
            [FIRST],
        ),
        ({PROFILE: f"{WIRED}[ethernet]\nmac-address=52:54:00:12:34:5A\n"}, [SECOND]),
        ({PROFILE: f"{WIRED}[match]\ninterface-name=en*np*;!*np1;\n"}, BOTH),
        ({PROFILE: f"[connection]\ntype=vlan\n[vlan]\nparent={FIRST}\n"}, [FIRST]),
    ],
)
def test_a_file_with_only_our_interfaces_is_found_and_goes(survey, files, named):
    assert survey(files).foreign() == dict.fromkeys(files, named)
    assert survey(files).without(BOTH) == dict.fromkeys(files)


@pytest.mark.parametrize(
    "files",
    [
        handmade.factory(),
        ethernets(f"{FIRST}: {{dhcp4: true}}", "/etc/netplan/00-installer-config.yaml"),
        ethernets(f"{FIRST}: {{mtu: 9000}}", "/etc/netplan/70-gb10-fabric.yaml"),
        {FILE: f"# {FIRST}\nnetwork: {{ethernets: {{enP7s7: {{dhcp4: true}}}}}}"},
        {FILE: ""},
        {PROFILE: WIRED},
        {PROFILE: f"{WIRED}interface-name={FIRST}\nautoconnect-priority=-999\n[ipv4]\nmethod=auto\n"},
        {PROFILE + "~": f"{WIRED}interface-name={FIRST}\n"},
        {"/run/NetworkManager/system-connections/netplan-a.nmconnection": f"{WIRED}interface-name={FIRST}\n"},
        {"/run/NetworkManager/system-connections/a": f"{WIRED}interface-name={FIRST}\n[.nmmeta]\nnm-generated=true\n"},
    ],
)
def test_what_does_not_compete_is_left_alone(survey, files):
    assert (survey(files).foreign(), survey(files).without(BOTH)) == ({}, {})


@pytest.mark.parametrize(
    ("files", "wins"),
    [
        ({PROFILE: f"{WIRED}interface-name={FIRST}\n"}, False),
        ({PROFILE: f"{WIRED}interface-name={FIRST}\n[ipv4]\nmethod=disabled\n"}, False),
        ({PROFILE: f"{WIRED}interface-name={FIRST}\nautoconnect-priority=5\n"}, True),
        ({PROFILE: f"{WIRED}interface-name={FIRST}\nautoconnect-priority=5\nautoconnect=false\n"}, False),
        (ethernets(f"{FIRST}: {{mtu: 1500, link-local: []}}"), False),
        (ethernets(f"{FIRST}: {{dhcp4: no, mtu: 9000}}", "/etc/netplan/80-later.yaml"), False),
        (ethernets(f"{FIRST}: {{dhcp4: true}}", "/etc/netplan/80-later.yaml"), True),
        (ethernets(f"{FIRST}: {{activation-mode: off}}"), True),
        (ethernets("all: {match: {name: 'en*'}, dhcp4: true}"), True),
        ({FILE: "network: {renderer: NetworkManager, ethernets: {all: {match: {name: 'en*'}, dhcp4: true}}}"}, False),
    ],
)
def test_a_file_without_an_address_is_known_as_such(survey, files, wins):
    assert survey(files).addressless() == dict.fromkeys(files, wins)


@pytest.mark.parametrize(
    "files",
    [
        handmade.guide_static(1),
        handmade.guide_link_local(),
        handmade.desktop(1),
        handmade.keyfile(1),
        handmade.bridge(1),
        {PROFILE: f"{WIRED}interface-name={FIRST}\n[ipv4]\nmethod=link-local\n"},
        {PROFILE: f"{WIRED}interface-name={FIRST}\ncontroller=bond0\n"},
        ethernets(f"{FIRST}: {{match: text}}"),
    ],
)
def test_a_file_that_puts_the_port_to_use_is_not(survey, files):
    assert (survey(files).foreign().keys(), survey(files).addressless()) == (files.keys(), {})


def left(found):
    return [yaml.load(text, yaml.BaseLoader)["network"] for text in found.without(BOTH).values() if text]


def test_the_other_port_and_the_wifi_stay(survey):
    wifi, port = left(survey(handmade.guide_link_local() | handmade.one_half_and_wifi(10)))
    assert port == {"version": "2", "ethernets": {"enp1s0f1np1": {"link-local": ["ipv4"]}}}
    assert "ethernets" not in wifi
    assert wifi["wifis"]["wlP9s9"]["access-points"] == {"home": {"password": WIFI_PASSWORD}}


def test_a_renderer_stays_if_other_files_depend_on_it(survey):
    assert left(survey(handmade.nvidia_sync(1))) == [{"version": "2", "renderer": "NetworkManager"}]
    assert left(survey({"/lib/netplan/00-all.yaml": "network: {renderer: NetworkManager}"})) == []


@pytest.mark.parametrize("files", [ethernets("a: {match: {name: 'en*'}}"), ethernets("a: {match: {driver: '*'}}")])
def test_a_pattern_keeps_its_other_interfaces(survey, files):
    assert [each["match"]["name"] for each in left(survey(files))[0]["ethernets"].values()] == ["enP7s7", "enp1s0f1np1"]


@pytest.mark.parametrize("match", ["interface-name=en*", "driver=mlx5*\n[ipv4]\nmethod=manual"])
def test_a_profile_keeps_its_other_interfaces(survey, match):
    rewritten = survey({PROFILE: f"{WIRED}[match]\n{match}\n"}).without(BOTH)
    assert survey(rewritten).foreign() == {PROFILE: ["enp1s0f1np1"]}


def test_bonds_and_vlans_are_followed_across_files(survey):
    stack = """network:
      bonds: {bond0: {interfaces: [a]}, bond1: {interfaces: [b, enP7s7], parameters: {primary: b}}}
      vlans: {v: {id: 5, link: bond0}}"""
    found = survey(
        ethernets(f"a: {{match: {{name: {FIRST}}}}}, b: {{match: {{name: {SECOND}}}}}")
        | {"/etc/netplan/60.yaml": stack}
    )
    assert found.foreign() == {FILE: BOTH, "/etc/netplan/60.yaml": BOTH}
    assert left(found) == [{"bonds": {"bond1": {"interfaces": ["enP7s7"], "parameters": {}}}}]
    assert found.netplan.dissolved(set(BOTH)) == ["bond0", "v"]


def test_a_broken_file_is_named_and_not_quoted(survey):
    found = survey({FILE: f"network: [{FIRST}\n password: {WIFI_PASSWORD}: x"})
    assert found.foreign() == {FILE: [FIRST]}
    with pytest.raises(NodeError, match="cannot be read") as error:
        found.without(BOTH)
    assert WIFI_PASSWORD not in str(error.value)


def test_the_first_backup_comes_back_and_a_later_edit_is_kept(tmp_path):
    path, backup = tmp_path / "a.yaml", tmp_path / "backup.json"
    path.write_bytes(b"first\xff\r\n")
    path.chmod(0o640)
    for text in ("second", "third"):
        network_backup.keep({str(path): "rest"}, backup)
        path.unlink()
        path.write_text(text)
    network_backup.restore(backup)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"first\xff\r\n", 0o640)
    assert (tmp_path / "a.yaml.edited~").read_text() == "third"
    assert backup.stat().st_mode & 0o777 == 0o600
    backup.write_text("{")
    with pytest.raises(NodeError, match="damaged"):
        network_backup.keep({str(path): None}, backup)


def test_only_engines_that_are_not_ours_are_named(tmp_path):
    processes = [
        ("vllm", "/v/bin/python3 /v/bin/vllm serve m --api-key secret", "docker-1.scope"),
        ("raylet", "/x/raylet", "theirs.service"),
        ("raylet", "/x/raylet", "ray-worker.service"),
        ("VLLM::Worker", "", "theirs.service"),
        ("grep", "grep vllm serve", "theirs.service"),
    ]
    for pid, (name, command, unit) in enumerate(processes, 1):
        (tmp_path / str(pid)).mkdir()
        for file, text in {"comm": name, "cmdline": command, "cgroup": f"0::/system.slice/{unit}"}.items():
            (tmp_path / str(pid) / file).write_text(text.replace(" ", "\0"))
    assert foreign_engines.running((), tmp_path) == ["vllm serve (process 1)", "raylet (process 2)"]
    assert "raylet (process 3)" in foreign_engines.running(["/etc/systemd/system/ray-worker.service"], tmp_path)
