"""As the first owners do it: the controller is the first Spark, the other has a .local name, and sudo asks."""

import contextlib
import itertools
import json
import re

import pytest
import yaml

from lab import LabError
from lab.layout import MANAGEMENT
from lab.owner import ROOT, eventually
from lab.situations.controller import Controller
from lab.starts import Bare
from scripts import dist

OURS = "find /etc -type f -path '*gb10*' -o -type f -name 'ray-*.service' -o -type f -name vllm-serve.service"
RENAME = "busctl call org.freedesktop.Avahi / org.freedesktop.Avahi.Server SetHostName s"


def shown(output):
    """Return each host and path whose diff is in the output. A module names both in its header, a loop below it."""
    named = re.findall(r"^\+\+\+ after: (\w+):(/.*)", output, re.MULTILINE)
    headers = re.findall(r"^\+\+\+ after: (/.*)", output, re.MULTILINE)
    looped = re.findall(r"^changed: \[(\w+)\] => \(item=(/.*)\)", output, re.MULTILINE)
    return {*named, *((host, path) for host, path in looped if path in headers)}


@pytest.fixture
def previewed(lab, owner):
    """The files that a dry run shows, on bare nodes whose sudo does not ask yet."""
    report = json.loads(owner.gb10("check", "--json", fails=None).output)
    assert report["stock"]["spark1"]["cabling"] == ["to spark2 port 1", "no link"]
    owner.set(spark_env={"OWN": "not-for-the-diff"}, spark_gpu_clock_limit=900)
    output = owner.play("site.yml", "--check", "--diff").output
    assert [owner.sh(node, OURS) for node in lab.nodes] == ["", ""]
    assert "not-for-the-diff" not in output
    return shown(output)


@pytest.fixture
def controller(lab, owner, tmp_path_factory):
    made = Controller(lab)
    eventually(lambda: made.sh("getent hosts spark2.local").stdout)
    made.install(dist.build(ROOT, tmp_path_factory.mktemp("dist")).wheel)
    watch_the_lan_addresses(lab, owner)
    return made


def watch_the_lan_addresses(lab, owner):
    for node in lab.nodes:
        owner.sh(node, f"systemd-run --unit=addresses --service-type=exec ip -4 monitor address dev {MANAGEMENT}")


def the_lan_address_was_never_removed(lab, owner):
    for node in lab.nodes:
        assert owner.sh(node, "systemctl is-active addresses") == "active"
        assert "Deleted" not in owner.sh(node, "journalctl --boot --unit addresses")


def resolved(controller, name):
    return controller.sh(f"getent ahostsv4 {name}").stdout.partition(" ")[0]


def the_nodes_are_as_from_the_factory(lab, owner, controller):
    for node in lab.nodes:
        assert " dynamic " in owner.sh(node, f"ip -4 -oneline address show {MANAGEMENT}")
        assert owner.sh(node, "nmcli --terse --fields NAME connection").count("Wired connection") == 4
    assert "password is required" in controller.sh("sudo -n true").stderr


def a_renamed_host_is_found_and_set_up(lab, owner, controller):
    owner.sh("spark2", f"{RENAME} spark2-30")
    eventually(lambda: resolved(controller, "spark2-30.local") and not resolved(controller, "spark2.local"))
    said = controller.gb10("init", "localhost", "owner@spark2.local", "--model", owner.get("spark_model")).output
    assert said.endswith("Next: gb10 up -K\n")
    given = yaml.safe_load(lab.hosts_file.read_text())["spark"]["vars"]
    mirror = {name: value for name, value in given.items() if name.startswith("spark_") and name != "spark_model"}
    controller.sh("mkdir sparks/group_vars && cat > sparks/group_vars/spark.yml", stdin=yaml.safe_dump(mirror))
    output = controller.gb10("up").text
    for node, phase in itertools.product(lab.nodes, ("Prepare", "Fabric", "Stage", "Services", "Start")):
        assert f"{node} {phase}: changed" in output
    assert "\x1b" not in output
    assert "avahi has renamed the host to spark2-30.local" in output
    assert f"is serving at http://{lab.address('spark1')}:8000/v1" in output
    assert "Paris" in owner.ask()


def a_name_that_leads_over_the_fabric_is_no_obstacle(lab, owner, controller):
    # Either of a host's answers may come first. Here the fabric's always does.
    settings = f"sed -i 's/^.server./&\\ndeny-interfaces={MANAGEMENT}/' /etc/avahi/avahi-daemon.conf"
    owner.sh("spark2", f"{settings} && systemctl restart avahi-daemon")
    eventually(lambda: resolved(controller, "spark2.local").startswith("192.168.10"))
    before = owner.invocations()
    result = json.loads(controller.gb10("up", "--json").output)
    assert (result["changed"], result["url"]) == (0, f"http://{lab.address('spark1')}:8000/v1")
    assert owner.invocations() == before
    assert json.loads(controller.gb10("status", "--json").output)["state"] == "serving"


def a_change_of_the_fabric_goes_over_the_lan(owner, controller):
    controller.gb10("up", "-e", "spark_fabric_network=10.213.0.0")
    assert "10.213.0.11/24" in owner.sh("spark2", "ip -4 address")
    assert "Paris" in owner.ask()


def a_reboot_that_takes_the_controller_along_is_finished_by_the_next_run(lab, owner, controller):
    def boots():
        return [lab.exec(node, "cat", "/proc/sys/kernel/random/boot_id", check=False).stdout for node in lab.nodes]

    def are_back():
        with contextlib.suppress(LabError):  # a node is off
            return all(now not in ("", *before) for now in boots()) and resolved(controller, "spark2.local")

    before, reboot = boots(), ("reboot", "--yes", "-e", "spark_fabric_network=10.213.0.0")
    assert "spark1, where this run is, reboots in a few seconds" in controller.gb10(*reboot, fails=True).text
    eventually(are_back, 180)
    for node in lab.nodes:
        owner.sh(node, "systemctl is-system-running --wait", ok=(0, 1))
    before = boots()
    assert owner.ask() == ""
    controller.gb10(*reboot)
    assert ("Paris" in owner.ask(), boots()) == (True, before)
    watch_the_lan_addresses(lab, owner)


def uninstall_needs_the_lan_and_goes_over_it(lab, owner, controller):
    eventually(lambda: resolved(controller, "spark2.local").startswith("10.213."), 150)
    rule = f"iifname {MANAGEMENT} tcp dport 22 reject"
    wall = f"table inet wall {{ chain ssh {{ type filter hook input priority 0; {rule}; }}; }}"
    owner.sh("spark2", f"nft '{wall}'")
    controller.sh("rm -f .ansible/cp/*")
    assert "spark2 can be reached only over the fabric" in controller.gb10("uninstall", "--yes", fails=True).text
    assert "Paris" in owner.ask()
    owner.sh("spark2", "nft delete table inet wall")
    controller.gb10("uninstall", "--yes")
    for node in lab.nodes:
        assert "10.213." not in owner.sh(node, "ip -4 address")
        assert owner.sh(node, "find /etc /run/NetworkManager -name '*gb10*' -o -name 'netplan-en*'") == ""


@pytest.mark.starts_from(Bare())
def test_the_first_spark_sets_up_the_pair_as_a_dry_run_has_shown(lab, owner, previewed, controller):
    the_nodes_are_as_from_the_factory(lab, owner, controller)
    a_renamed_host_is_found_and_set_up(lab, owner, controller)
    assert previewed == {(node, path) for node in lab.nodes for path in owner.sh(node, OURS).split()}
    the_lan_address_was_never_removed(lab, owner)


@pytest.mark.rare
@pytest.mark.starts_from(Bare())
def test_the_first_spark_changes_the_fabric_reboots_and_uninstalls(lab, owner, controller):
    a_renamed_host_is_found_and_set_up(lab, owner, controller)
    a_name_that_leads_over_the_fabric_is_no_obstacle(lab, owner, controller)
    a_change_of_the_fabric_goes_over_the_lan(owner, controller)
    the_lan_address_was_never_removed(lab, owner)
    a_reboot_that_takes_the_controller_along_is_finished_by_the_next_run(lab, owner, controller)
    uninstall_needs_the_lan_and_goes_over_it(lab, owner, controller)
    the_lan_address_was_never_removed(lab, owner)
