import pkgutil

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node import main
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import stored_files
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema import paths
from ansible_collections.gb10.cluster.plugins.module_utils._node.teardown.remove_folders import JOBS, Sweep
from store_node import StoreNode

ID = "0.31.0-0123456789ab"
ROOTS = ("etc/gb10", "opt/gb10", "run/gb10", "var/cache/gb10", "var/lib/gb10", "var/log/gb10")
OURS = (
    *(f"etc/gb10/{name}" for name in ("api-key", ".api-key.a1b2_3d4", "engine-key.rotate", "gateway/x", "keys/a.key")),
    *(f"etc/gb10/{name}" for name in ("vllm-serve-embed.env", "deployment-embed.json")),
    *(f"opt/gb10/{name}" for name in ("bin/gb10-node", "current", "previous-embed", "tools/0123456789ab/uv")),
    *(f"opt/gb10/{name}/file" for name in (f"releases/{ID}", f"releases/.{ID}.new", f"nccl/.build-{ID}")),
    *(f"var/cache/gb10/{name}/file" for name in (ID, "ray", "apt-lists")),
    *(f"var/lib/gb10/{name}" for name in ("fp8-probe.json", "kinds.json", "holds/a.cfg", "spares/a", "lock.json")),
    *(f"var/lib/gb10/{name}/file" for name in (f"packages/{ID}", "images/image-0123456789ab-fp8")),
    *(f"var/log/gb10/{name}" for name in ("model-embed.log", "update-install.log", "evidence-embed/a")),
    "run/gb10/status/model.json",
)
THEIRS = (
    *("etc/gb10/api-key.bak", "etc/gb10/chat.jinja", "opt/gb10/bin/backup", f"opt/gb10/releases/{ID}.mine"),
    *("var/cache/gb10/hf", "var/lib/gb10/home/notes", "var/lib/gb10/packages/mine.whl", "var/log/gb10/bench.log"),
)


@pytest.fixture
def root(tmp_path, monkeypatch):
    node, row_of = StoreNode(tmp_path, monkeypatch), stored_files.row_of
    monkeypatch.setattr(stored_files, "row_of", lambda path: row_of("/" / path.relative_to(node.root)))
    make(node.root, OURS)
    return node.root


def make(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def swept(root, mounts=(), check_mode=False):
    sweep = Sweep(mounts, None, [], check_mode)
    for name in ROOTS:
        sweep.folder(root / name)
    return sweep


def test_our_folders_go_except_in_check_mode(root):
    assert swept(root, check_mode=True).changed
    assert files(root) == sorted(OURS)
    assert swept(root).changed
    assert [name for name in ROOTS if (root / name).exists()] == []


def test_the_owners_files_stay_and_are_named(root):
    make(root, THEIRS)
    assert sorted(swept(root).left) == [root / name for name in sorted(THEIRS)]
    assert files(root) == sorted(THEIRS)
    assert not swept(root).changed


def test_the_log_of_every_job_is_known():
    assert set(JOBS) == set(main._JOBS)
    for name in (*main._JOBS.values(), main._IMAGE_JOB):
        assert callable(pkgutil.resolve_name(f"{main.__package__}.{name}"))


def test_mount_points_stay_and_so_does_a_disk_inside_a_folder_of_ours(root):
    make(root, [data := f"var/cache/gb10/{ID}/disk/data"])
    mounts = [paths.STATE, (root / data).parent]
    assert set(swept(root, mounts).left) == set(mounts)
    assert (files(root), paths.STATE.is_dir()) == ([data], True)
    assert not swept(root, mounts).changed


def test_a_linked_disk_loses_only_what_is_ours(root):
    paths.STATE.symlink_to(paths.STATE.rename(root / "disk"))
    make(root, ["disk/theirs"])
    swept(root)
    assert paths.STATE.is_symlink()
    assert files(root / "disk") == ["theirs"]


def test_a_link_to_a_disk_that_is_away_stays(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "away")
    assert not Sweep([], None, [], False).folder(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
