"""Which kernel GRUB boots, now and after an update."""

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.host import grub
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.maintenance import packages

from lab.standins.update_grub import DISK, config

OLDEST, OLD, NEW = "6.8.0-9-nvidia", "6.17.0-999-nvidia", "6.17.0-1014-nvidia"
ADVANCED = "Advanced options for Ubuntu"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def machine(root, default="0", kernels=(OLDEST, OLD), has_submenu=True, **more):
    files = {
        "etc/default/grub": f"GRUB_DEFAULT='{default}'",
        "boot/grub/grub.cfg": config(kernels, default, has_submenu),
    }
    write(root, files | {f"boot/vmlinuz-{kernel}": "" for kernel in kernels} | more)
    return root


def now_and_after(root):
    return grub.next_kernel(root)["release"], *grub.booting(grub.read(root), [OLDEST, OLD, NEW], is_rewritten=True)


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    ("default", "now", "after"),
    [
        ("0", OLD, NEW),
        ("1", OLD, NEW),
        ("1>2", OLDEST, OLD),  # a position means another kernel once a newer one is above it
        ("1>3", OLDEST, OLD),
        ("1>4", OLD, OLDEST),
        ("7", OLD, NEW),
        (f"{ADVANCED}>Ubuntu, with Linux {OLDEST}", OLDEST, OLDEST),
        (f"{ADVANCED}>Ubuntu, with Linux {NEW}", OLD, NEW),
        (f"1>Ubuntu, with Linux {OLD} (recovery mode)", OLD, OLD),
        (f"gnulinux-advanced-{DISK}>gnulinux-{OLDEST}-advanced-{DISK}", OLDEST, OLDEST),
        (f"gnulinux-advanced-{DISK}>2", OLDEST, OLD),
        # These miss the submenu, so they pin nothing.
        (f"gnulinux-{OLDEST}-advanced-{DISK}", OLD, NEW),
        (f"Ubuntu, with Linux {OLDEST}", OLD, NEW),
        (f"Advanced options for DGX OS>Ubuntu, with Linux {OLDEST}", OLD, NEW),
    ],
)
def test_the_default_is_followed_as_grub_does(tmp_path, is_saved, default, now, after):
    saved = {"boot/grub/grubenv": f"# GRUB Environment Block\nsaved_entry={default if is_saved else '1>2'}\n####"}
    assert now_and_after(machine(tmp_path, "saved" if is_saved else default, **saved)) == (now, after)


@pytest.mark.parametrize(("default", "after"), [("2", OLD), (f"Ubuntu, with Linux {OLDEST}", OLDEST)])
def test_a_menu_without_a_submenu(tmp_path, default, after):
    assert now_and_after(machine(tmp_path, default, has_submenu=False)) == (OLDEST, after)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"etc/default/grub.d/pin.cfg": 'echo hello; PLACE=4; GRUB_DEFAULT="1>$PLACE"'}, (OLD, OLDEST)),
        ({"etc/default/grub.d/pin.cfg": f"GRUB_TOP_LEVEL=/boot/vmlinuz-{OLD}"}, (OLD, OLD)),
        ({"boot/grub/grubenv": "next_entry=1>2"}, (OLDEST, OLD, NEW)),
        ({"boot/grub/grubenv": "next_entry="}, (OLD, NEW)),
    ],
)
def test_the_other_ways_to_choose_a_kernel(tmp_path, files, expected):
    assert now_and_after(machine(tmp_path, **files)) == expected


def test_a_preferred_flavour_goes_before_a_newer_kernel(tmp_path):
    found = grub.read(machine(tmp_path, **{"etc/default/grub.d/a.cfg": 'GRUB_FLAVOUR_ORDER="nvidia generic"'}))
    assert list(grub.booting(found, [OLD, "7.0.0-1-generic"], is_rewritten=True)) == [OLD]


def test_the_module_is_looked_for_among_the_next_kernels(tmp_path):
    assert grub.next_kernel(tmp_path) is None
    modules = {OLDEST: "kernel/nvidia.ko.zst: a.ko", OLD: "kernel/typec_nvidia.ko:"}
    write(tmp_path, {f"lib/modules/{kernel}/modules.dep": text for kernel, text in modules.items()})
    assert grub.next_kernel(machine(tmp_path)) == {"release": OLD, "pin": "0", "has_module": False}
    assert grub.next_kernel(machine(tmp_path, "1>2")) == {"release": OLDEST, "pin": "1>2", "has_module": True}


def judged(root, installs, removes=()):
    installed = ["nvidia-driver-580-open", f"linux-image-{OLDEST}", f"linux-image-{OLD}", module(OLD)]
    found = {
        "installed": dict.fromkeys(installed, "1"),
        "installs": dict.fromkeys(installs, "2"),
        "removes": list(removes),
        "is_unfinished": False,
        "grub": grub.read(root),
    }
    return [(each.status, str(each)) for each in packages.findings({"spark1": found}, {"spark1": OLD})]


def module(kernel):
    return f"linux-modules-nvidia-580-open-{kernel}"


def test_a_pinned_kernel_that_loses_its_module_is_refused(tmp_path):
    [(status, text)] = judged(machine(tmp_path, "1>2"), [f"linux-image-{NEW}", module(NEW)], [module(OLD)])
    assert (status, f"{OLD} would boot without" in text, "'1>2'" in text) == ("fail", True, True)


def test_a_newer_kernel_needs_no_module_while_a_good_one_is_pinned(tmp_path):
    assert judged(machine(tmp_path, f"{ADVANCED}>Ubuntu, with Linux {OLD}"), [f"linux-image-{NEW}"]) == []


def test_an_edit_counts_only_once_the_menu_is_written_again(tmp_path):
    machine(tmp_path, **{"etc/default/grub": "GRUB_DEFAULT='1>Ubuntu, with Linux 6.8.0-9-nvidia'"})
    assert judged(tmp_path, ["htop"]) == []
    assert [status for status, _ in judged(tmp_path, [f"linux-image-{NEW}", module(NEW)])] == ["fail"]


@pytest.mark.parametrize(("default", "kernels"), [("uefi-firmware", [OLD]), ("0", [OLD, "7.1.0-homemade"])])
def test_what_no_package_has_brought_is_only_named(tmp_path, default, kernels):
    [(status, text)] = judged(machine(tmp_path, default, kernels), [f"linux-image-{NEW}", module(NEW)])
    assert (status, "cannot be checked" in text) == ("warn", True)
