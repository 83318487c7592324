from pathlib import Path

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.paths import RECEIPT
from ansible_collections.gb10.cluster.plugins.module_utils._node.teardown.remove_folders import Sweep


@pytest.fixture
def state(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "state"
    monkeypatch.setitem(paths.ARTIFACTS, "models", folder / "models")
    for name in (f"models/ours/{RECEIPT}", "models/theirs/weights", "cache/disk/data", "cache/junk"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("check_mode", [False, True])
def test_a_plain_folder_goes_except_in_check_mode(state, check_mode):
    before, sweep = files(state), Sweep([], None, [], check_mode)
    assert sweep.folder(state)
    assert sweep.changed
    assert files(state) == (before if check_mode else [])


def test_mounted_disks_lose_only_what_is_ours(state):
    mounts = [state / "models", state / "cache/disk"]
    sweep = Sweep(mounts, None, [], False)
    sweep.folder(state)
    assert files(state) == ["cache/disk/data", "models/theirs/weights"]
    assert set(sweep.left) == set(mounts)
    again = Sweep(mounts, None, [], False)
    again.folder(state)
    assert not again.changed


def test_a_linked_disk_loses_only_what_is_ours(state, tmp_path):
    state.symlink_to(state.rename(tmp_path / "disk"))
    Sweep([], None, [], False).folder(state)
    assert state.is_symlink()
    assert files(tmp_path / "disk") == ["cache/disk/data", "cache/junk", "models/theirs/weights"]


@pytest.mark.parametrize(
    "name", ["var/lib/gb10/fp8-probe.json", "var/lib/gb10/installing-haproxy.json", "etc/gb10/engine-key.rotate"]
)
def test_a_mounted_disk_keeps_no_note_that_would_steer_a_later_install(tmp_path, monkeypatch, name):
    for constant, value in list(vars(paths).items()):
        if isinstance(value, Path):
            monkeypatch.setattr(paths, constant, tmp_path / value.relative_to("/"))
    disk = (tmp_path / name).parent
    disk.mkdir(parents=True)
    for file in (tmp_path / name, disk / "theirs.json"):
        file.touch()
    Sweep([disk.resolve()], None, [], False).folder(disk)
    assert files(disk) == ["theirs.json"]


def test_a_link_to_a_disk_that_is_away_stays(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "away")
    assert not Sweep([], None, [], False).folder(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
