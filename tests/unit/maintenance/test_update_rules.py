"""What an update may do, and in what order the nodes are worked on."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import run_lock
from ansible_collections.gb10.cluster.plugins.module_utils._node.host import os_update
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.update_records import NO_GRUB
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.maintenance import groups, packages, wording

from tests.unit.controller.clusters import facts_of, inventory, make

OLD, NEW, DRIVER = "6.17.0-999-nvidia", "6.17.0-1014-nvidia", "nvidia-driver-580-open"
INSTALLED = {f"linux-image-{OLD}": "1", f"linux-modules-nvidia-580-open-{OLD}": "1", DRIVER: "580.95"}
INSTALLED |= {"python3": "3.12.3-0ubuntu2", "htop": "3"}
KERNEL = {f"linux-image-{NEW}": "1", f"linux-modules-nvidia-580-open-{NEW}": "1"}


def simulation(installs=(), removes=()):
    nothing_else = {"held_back": [], "is_unfinished": False, "firmware": []}
    return {"installed": INSTALLED, "installs": dict(installs), "removes": list(removes), **nothing_else}


def refusals(*simulations):
    by_node = {f"spark{number}": each for number, each in enumerate(simulations, 1)}
    found = packages.findings(by_node, dict.fromkeys(by_node, OLD))
    return [(each.check, each.message) for each in found if each.status == "fail"]


def test_apts_simulation_is_read():
    output = """The following packages have been kept back:
  cuda-toolkit-13-0 dgx-release
  htop
The following packages will be upgraded:
  libc6
Remv old-tool [1.0]
Inst libc6:arm64 [2.39-0ubuntu8.5] (2.39-0ubuntu8.6 Ubuntu:24.04/noble-updates [arm64]) [libc6-dev:arm64 ]
Inst linux-image-6.17.0-1014-nvidia (1:6.17.0-1014.14 Ubuntu:24.04/noble-updates [arm64])
Conf libc6 (2.39-0ubuntu8.6 Ubuntu:24.04/noble-updates [arm64])
"""
    installs = {"libc6": "2.39-0ubuntu8.6", "linux-image-6.17.0-1014-nvidia": "1:6.17.0-1014.14"}
    assert os_update.read_simulation(output) == (installs, ["old-tool"], ["cuda-toolkit-13-0", "dgx-release", "htop"])


@pytest.mark.parametrize(
    ("installs", "removes", "check", "words"),
    [
        ({f"linux-image-{NEW}": "1"}, [], "kernel", f"{NEW} would boot without its NVIDIA module"),
        ({DRIVER: "580.126"}, [f"linux-modules-nvidia-580-open-{OLD}"], "kernel", f"{OLD} would boot without"),
        (KERNEL | {"nvidia-driver-590-open": "590"}, [DRIVER], "kernel", "linux-modules-nvidia-590-open"),
        (KERNEL, [f"linux-image-{OLD}"], "kernel", "remove the running kernel"),
        ({}, [DRIVER], "kernel", "remove the GPU's driver"),
        ({"nvidia-driver-580": "1"}, [], "packages", "proprietary"),
        ({f"linux-modules-nvidia-580-{OLD}": "1"}, [], "packages", "proprietary"),
        ({"nvidia-dkms-580-open": "1"}, [], "packages", "a module of its own"),
        ({"linux-image-nvidia-64k-hwe-24.04": "1"}, [], "packages", "64 KiB"),
        ({"linux-image-nvidia-tegra": "1"}, [], "packages", "Jetson"),
    ],
)
def test_what_would_break_a_spark_is_refused(installs, removes, check, words):
    [(found, message)] = refusals(simulation(installs, removes))
    assert (found, words in message) == (check, True)


def verdicts(found, running=OLD):
    return [(each.check, each.status) for each in packages.findings({"spark1": found}, {"spark1": running})]


def test_a_driver_that_takes_the_running_kernels_module_leaves_no_way_back():
    found = simulation(KERNEL | {DRIVER: "580.126"}, [f"linux-modules-nvidia-580-open-{OLD}"])
    (finding,) = packages.findings({"spark1": found}, {"spark1": OLD})
    assert (finding.status, f"{OLD} is kept, but loses its NVIDIA module" in finding.message) == ("warn", True)
    ways_back = {"spark1": packages.way_back(found, OLD), "spark2": packages.way_back(simulation(KERNEL), OLD)}
    text = wording.failure("update", [{"nodes": list(ways_back), "turns": []}], 0, ["It failed."], ways_back)
    assert f"GRUB's menu: {OLD} on spark2. On spark1, no other kernel has a module" in text


FAULTY = "7.0.0-1019-nvidia"


@pytest.mark.parametrize(
    ("more", "options", "running", "expected"),
    [
        ({}, [], OLD, [("host", "fail")]),
        ({}, [], FAULTY, [("host", "warn")]),
        ({}, ["quiet", "kho=off"], OLD, []),
        ({"nvidia-spark-grub-kho": "1.0-1"}, [], OLD, []),
        ({"linux-image-7.0.0-10190-nvidia": "1", "linux-modules-nvidia-580-open-7.0.0-10190-nvidia": "1"}, [], OLD, []),
    ],
)
def test_a_kernel_with_a_known_fault_boots_only_with_its_remedy(more, options, running, expected):
    found = simulation({f"linux-image-{FAULTY}": "1", f"linux-modules-nvidia-580-open-{FAULTY}": "1"} | more)
    assert verdicts(found | {"grub": NO_GRUB | {"options": options}}, running) == expected


def test_only_a_third_partys_source_can_be_waived():
    output = """Hit:1 http://archive.example/ubuntu noble InRelease
Err:2 https://me:password@ppa.example/tools/ubuntu noble InRelease
  Could not resolve 'ppa.example'
Err:3 http://ports.ubuntu.com/ubuntu-ports noble/main arm64 Packages
  503  Service Unavailable
"""
    found = simulation() | {"failed_sources": os_update.read_failed_sources(output)}
    waived = list(map(inventory(spark_skip_checks=["sources"]).waived, packages.findings({"a": found}, {"a": OLD})))
    assert [each.status for each in waived] == ["skipped", "fail"]
    assert "ppa.example/tools/ubuntu, so its updates are left out: Could not resolve" in waived[0].message
    assert "password" not in waived[0].message


def test_the_table_says_that_the_adapter_is_flashed():
    flashing = simulation({"nvidia-spark-mlnx-firmware-manager": "6.0.1-1"})
    (row,) = [line for line in packages.table({"a": flashing, "b": simulation()}).splitlines() if "ConnectX-7" in line]
    assert (row.split()[0], row.split()[-1], packages.needs_reboot(flashing)) == ("firmware", "a", True)


def test_nodes_may_differ_only_in_what_serving_does_not_rest_on():
    usual = KERNEL | {DRIVER: "580.126", "linux-modules-nvidia-580-open-nvidia-hwe-24.04": "2", "python3": "3.12.4"}
    assert refusals(simulation(usual), simulation(usual | {"htop": "4", "cuda-toolkit-13-1": "1"})) == []
    assert refusals(simulation(KERNEL), simulation()) == [
        ("drift", f"The nodes would differ in the kernel: {NEW} on spark1, {OLD} on spark2.")
    ]


@pytest.mark.parametrize(("package", "reboots"), [("libnvidia-compute-580", True), ("nvidia-container-toolkit", False)])
def test_a_driver_needs_a_reboot_although_its_package_does_not_say_so(package, reboots):
    assert packages.needs_reboot(simulation({package: "2"})) == reboots


@pytest.mark.parametrize(
    ("installs", "new", "reboots"),
    [
        ({"python3": "3.14.0-1"}, {"python": "3.14"}, True),
        ({"python3": "3.12.4-1"}, {}, False),
        ({"cuda-nvcc-13-2": "13.2.51-1", "cuda-nvcc-13-10": "13.10.9-1"}, {"nvcc": "13.10"}, False),
        ({"cuda-nvcc-13-0": "13.0.96-1"}, {}, False),
    ],
)
def test_only_another_minor_version_of_python_or_cuda_needs_new_releases(installs, new, reboots):
    found = simulation(installs) | {"installed": INSTALLED | {"cuda-nvcc-13-0": "13.0.88-1"}}
    assert (packages.new_toolchain(found), packages.needs_reboot(found), refusals(found)) == (new, reboots, [])


def serving(**variables):
    cluster = inventory(6, spark_topology="switch", spark_nodes_per_replica=2, **variables)
    facts = facts_of(cluster)
    for name, rank in make(cluster, facts).first.nodes.items():
        record = {"id": "a", "generation": 1, "document": rank.deployment, "obstacle": "", "is_present": True}
        running = list(rank.deployment["units"])
        facts[name]["state"] |= {"deployment": rank.deployment, "running": running, "history": [record]}
    standings = {name: {"needs_reboot": False, "has_rebooted": False, "simulation": simulation()} for name in facts}
    return cluster, facts, standings


def order(kind, cluster, facts, standings, controller=None):
    planned = groups.plan(kind, cluster, facts, standings, controller)
    return ["".join(name[-1] for name in group.nodes) + "!" * bool(group.reboots) for group in planned]


def pause(facts, *numbers):
    for number in numbers:
        facts[f"spark{number}"]["state"] |= {"running": [], "attempt": "maintenance"}


def test_the_heads_group_goes_last_unless_the_controller_is_in_another():
    assert order("reboot", *serving()) == ["34!", "56!", "12!"]
    assert order("restart", *serving(), "spark3") == ["56", "12", "34"]


def test_an_update_takes_what_a_run_left_stopped_first_and_passes_over_what_is_done():
    cluster, facts, standings = serving()
    assert order("update", cluster, facts, standings) == []
    pause(facts, 1, 2)
    standings["spark6"]["needs_reboot"] = True
    assert order("update", cluster, facts, standings) == ["12", "56"]


def test_a_reboot_that_took_its_controller_down_is_not_repeated():
    cluster, facts, standings = serving()
    pause(facts, 1, 2)
    for name in ("spark1", "spark2"):
        standings[name]["has_rebooted"] = True
    assert order("reboot", cluster, facts, standings, "spark1") == ["12"]


def test_a_model_that_its_owner_stopped_starts_only_on_request():
    cluster, facts, standings = serving()
    assert order("start", cluster, facts, standings) == []
    for node in facts.values():
        node["state"]["running"] = []
    assert [group.turns for group in groups.plan("reboot", cluster, facts, standings, None)] == [[]] * 6
    assert order("start", cluster, facts, standings) == ["34", "56", "12"]


@pytest.mark.parametrize(("state", "entry"), [({"attempt": "change"}, {}), ({}, {"obstacle": "its weights are gone"})])
def test_nothing_stops_that_might_not_start_again(state, entry):
    cluster, facts, standings = serving()
    facts["spark4"]["state"] |= state
    facts["spark4"]["state"]["history"][0] |= entry
    with pytest.raises(Refusal, match=r"Run site\.yml first"):
        groups.plan("reboot", cluster, facts, standings, None)


def test_the_lock_outlasts_a_planned_reboot_and_no_other(tmp_path, monkeypatch):
    for name in ("LOCK", "PERSISTENT_LOCK"):
        monkeypatch.setattr(paths, name, tmp_path / name)
    ours, other = {"id": "a", "who": "we"}, {"id": "b", "who": "they"}
    run_lock.take(ours, 60, None)
    run_lock.keep_across_reboot(600)
    paths.LOCK.unlink()
    assert run_lock.take(other, 60, None)["run"] == ours
    assert run_lock.take(ours, 60, None) is None
    paths.LOCK.unlink()
    assert run_lock.take(other, 60, None) is None


@pytest.mark.parametrize(("more", "checks"), [({}, ["kernel"]), ({"nvidia-dkms-580-open": "1"}, [])])
def test_a_kernel_that_was_installed_earlier_needs_its_module_too(more, checks):
    found = simulation({"htop": "4"}) | {"installed": INSTALLED | {f"linux-image-{NEW}": "1"} | more}
    assert [check for check, _ in refusals(found)] == checks


def test_a_failed_reboot_with_a_limit_names_only_the_nodes_that_it_has_rebooted():
    groups = [{"nodes": nodes, "reboots": nodes[:1], "turns": []} for nodes in (["a", "b"], ["c", "d"])]
    assert "Rebooted a before that." in wording.failure("reboot", groups, 1, ["It failed."], {})
