import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.base import lockfile, store
from ansible_collections.gb10.cluster.plugins.module_utils._node.base.errors import NodeError

LOCK = f"""# ray==1.0
Ray[default]==2.61.0 ; python_version >= "3.11" \\
    --hash=sha256:{"a" * 64}
nvidia_nccl_cu13==2.29.7 \\
    --hash=sha256:{"b" * 64}
"""


@pytest.mark.parametrize("lock", [LOCK, LOCK.replace("\n", "\r\n")])
def test_a_lock_gives_its_pins_and_hashes(lock):
    assert lockfile.pins(lock) == {"ray": "2.61.0", "nvidia-nccl-cu13": "2.29.7"}
    assert lockfile.hashes(lock) == {"a" * 64, "b" * 64}


@pytest.mark.parametrize(
    ("version", "refused"), [("v2.29.6-1", True), ("2.9.9", True), ("2.29.7", False), ("master", False)]
)
def test_nccl_is_compared_with_the_pin_by_number(version, refused):
    assert bool(lockfile.nccl_too_old(version, LOCK)) == refused


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    store.write_bytes(tmp_path / "file", b"old", 0o600)
    with pytest.raises(LookupError):
        store.write_bytes(tmp_path / "file", b"new", group="no such group")
    assert [(path.read_bytes(), path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [(b"old", 0o600)]


@pytest.mark.parametrize("content", [b"", b'{"format": 1', b"[]", b"{}", b"\0\xff\0"])
def test_a_damaged_file_counts_as_absent(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert store.read_json(tmp_path / "file") is None


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "file").write_text(f'{{"format": {store.FORMAT + 1}}}')
    with pytest.raises(NodeError, match="Update the collection"):
        store.read_json(tmp_path / "file")


def test_removing_a_link_spares_its_target(tmp_path):
    (tmp_path / "kept/inside").mkdir(parents=True)
    (tmp_path / ".current.new").symlink_to("left by a killed run")
    store.link(tmp_path / "current", "kept")
    assert (tmp_path / "current/inside").is_dir()
    store.remove(tmp_path / "current")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inside", "kept"]
